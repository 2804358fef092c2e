#pragma once

#include <cstdint>
#include <vector>

#include "pipeline/dataset/schedule.h"
#include "protos/batch.pb.h"
#include "protos/result.pb.h"

namespace feedbench {

// Counts what a rank received against what its schedule owed it. It relies on the schedule only for
// the batches' sizes, so a fault in the shuffle shows too. Takes one bit a sample.
class Auditor {
 public:
  explicit Auditor(const Schedule& schedule) : schedule_(schedule), seen_(schedule.samples()) {}

  // Batches come in step order.
  void Add(const BatchHeader& header, uint64_t hash);

  // If the order had an end, the steps that never came are missing, and there is a digest.
  Audit Finish(const Steps& ordered) const;

 private:
  // Whether `id` is a sample that this epoch had not yet brought.
  bool Mark(uint64_t id);

  const Schedule schedule_;
  uint64_t epoch_ = 0;
  std::vector<bool> seen_;
  Audit audit_;
  uint64_t batches_ = 0;
  uint64_t digest_ = 0;
};

}  // namespace feedbench
