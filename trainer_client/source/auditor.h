#pragma once

#include <cstdint>
#include <functional>
#include <span>
#include <vector>

#include "common/status.h"
#include "pipeline/dataset/schedule.h"
#include "protos/batch.pb.h"
#include "protos/result.pb.h"

namespace feedbench::trainer_client {

// Counts what a rank received against what its schedule owed it. It relies on the schedule only for
// the batches' sizes, so a fault in the shuffle shows too. Takes one bit a sample.
class Auditor {
 public:
  // Sets each bit that any rank has set. Every rank's auditor calls it at the same steps.
  using Unite = std::function<Status(std::span<uint8_t> bits)>;

  // With `unite`, it also finds the samples that two ranks received.
  explicit Auditor(const pipeline::Schedule& schedule, Unite unite = nullptr)
      : schedule_(schedule), unite_(std::move(unite)), epoch_bytes_((schedule.samples() + 7) / 8) {}

  // Batches come in step order. Only `unite` can fail.
  Status Add(const BatchHeader& header);
  // Of each of those, in any order.
  void AddHash(uint64_t hash) { digest_ += hash; }

  // If the spec had an end, the steps that never came are missing, and there is a digest.
  Audit Finish(const Steps& ordered) const;

  // After the last batch. If the ranks' `claimed` then add up to more than `distinct`, so many
  // samples went to two of them.
  Status CompareRanks();
  uint64_t claimed() const { return claimed_; }
  uint64_t distinct() const { return distinct_; }

 private:
  // Whether `id` is a sample that this epoch had not yet brought.
  bool Mark(uint64_t id);

  const pipeline::Schedule schedule_;
  const Unite unite_;
  const size_t epoch_bytes_;
  uint64_t epoch_ = 0;
  // Of the epochs that the ranks have yet to compare, and then of this one.
  std::vector<uint8_t> seen_;
  Audit audit_;
  uint64_t batches_ = 0;
  uint64_t digest_ = 0;
  uint64_t claimed_ = 0;
  uint64_t distinct_ = 0;
};

}  // namespace feedbench::trainer_client
