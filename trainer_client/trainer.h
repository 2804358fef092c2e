#pragma once

#include <atomic>
#include <cstdint>
#include <optional>

#include "common/status.h"
#include "pipeline/dataset/dataset.h"
#include "protos/trial.pb.h"

namespace feedbench {

// Runs trials one after another, and indexes their data only once.
class Trainer {
 public:
  StatusOr<Measurement> Run(const Trial& trial);

  // In the current trial. Other threads may call it.
  uint64_t steps_done() const { return steps_done_; }

 private:
  StatusOr<const Dataset*> DatasetFor(const Trial& trial);

  std::optional<Dataset> dataset_;
  std::atomic<uint64_t> steps_done_ = 0;
};

}  // namespace feedbench
