#pragma once

#include <atomic>
#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>

#include "common/status.h"
#include "pipeline/dataset/dataset.h"
#include "protos/trial.pb.h"
#include "trainer_client/libtorch.h"
#include "trainer_client/training_loop.h"

namespace feedbench::trainer_client {

// Runs trials one after another. It opens their data, and joins the other ranks, only once.
class Trainer {
 public:
  explicit Trainer(TrainingLoop::Announce announce) : announce_(std::move(announce)) {}

  // If the trial fails after its first step, `measurement` holds what came before. It binds the
  // calling thread as the trial's placement says.
  Status Run(const Trial& trial, std::optional<Measurement>& measurement);

  // In the current trial. Other threads may call it.
  uint64_t steps_done() const { return steps_done_; }

 private:
  Status Measure(const Trial& trial, std::optional<Measurement>& measurement);
  // Null if the trial reads nothing here.
  StatusOr<const pipeline::Dataset*> DatasetFor(const Trial& trial);
  Status JoinRanks(const Trial& trial);
  // Null without a model.
  StatusOr<std::unique_ptr<RealStep>> OpenModel(const Trial& trial, const Feed* feed);
  // Empty unless the trial ends at an accuracy.
  StatusOr<std::function<StatusOr<double>()>> PrepareTest(const Trial& trial, RealStep* model);

  const TrainingLoop::Announce announce_;
  // Null until a trial needs it.
  const Libtorch* libtorch_ = nullptr;
  // By fingerprint.
  std::map<std::string, pipeline::Dataset> datasets_;
  KnownServers known_;
  std::unique_ptr<RankGroup> ranks_;
  std::atomic<uint64_t> steps_done_ = 0;
};

}  // namespace feedbench::trainer_client
