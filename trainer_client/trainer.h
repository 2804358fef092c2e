#pragma once

#include <atomic>
#include <cstdint>
#include <functional>
#include <optional>

#include "common/clock.h"
#include "common/status.h"
#include "pipeline/dataset/dataset.h"
#include "protos/trial.pb.h"

namespace feedbench {

class Feed;
class TrialSource;

// Runs trials one after another, and indexes their data only once.
class Trainer {
 public:
  using Announce = std::function<void(Report::Event event, Instant at)>;

  explicit Trainer(Announce announce) : announce_(std::move(announce)) {}

  // If the trial fails after its first step, `measurement` holds what came before.
  Status Run(const Trial& trial, std::optional<Measurement>& measurement);

  // In the current trial. Other threads may call it.
  uint64_t steps_done() const { return steps_done_; }

 private:
  StatusOr<const Dataset*> DatasetFor(const Trial& trial);
  Status Train(const Trial& trial, TrialSource& source, Feed* feed, Measurement& measurement);

  const Announce announce_;
  std::optional<Dataset> dataset_;
  std::atomic<uint64_t> steps_done_ = 0;
};

}  // namespace feedbench
