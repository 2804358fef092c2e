#pragma once

#include <atomic>
#include <functional>
#include <memory>
#include <optional>

#include "trainer_client/chronicle.h"
#include "trainer_client/emulated_step.h"
#include "trainer_client/pace.h"
#include "trainer_client/real_step.h"
#include "trainer_client/recorder.h"
#include "trainer_client/source/auditor.h"
#include "trainer_client/source/trial_source.h"
#include "trainer_client/warm_up.h"

namespace feedbench {

// One trial's turns: ask for a batch, take a step, and meet the other ranks.
class TrainingLoop {
 public:
  using Announce = std::function<void(Report::Event event, Instant at)>;

  // All must outlive the loop. The pointers are null where the trial has no such thing.
  struct Parts {
    const Trial& trial;
    TrialSource& source;
    Feed* feed;
    RealStep* model;
    RankGroup* ranks;
    // Tests the model on the held-out samples.
    std::function<StatusOr<double>()> test;
    const Announce& announce;
    std::atomic<uint64_t>& steps_done;
  };

  // Its clock starts now.
  explicit TrainingLoop(Parts parts);

  // `measurement` holds what came before a failure too.
  Status Run(Measurement& measurement);

 private:
  // False once the trial is over.
  StatusOr<bool> TakeTurn();
  Status TakeStep(const UsableBatch& usable, Turn& turn);
  Status OpenWindowIfWarm();
  StatusOr<bool> AccurateEnough();
  bool MeasuredEnough() const;
  Status Finish(bool whole, Measurement& measurement);

  const Parts parts_;
  const Order& order_;
  const Schedule schedule_;
  const bool audited_;
  Auditor auditor_;
  EmulatedStep emulated_;
  Step& step_;
  Pace pace_;
  Accuracy accuracy_;
  bool accurate_ = false;

  const Instant start_ = Now();
  WarmUp warm_up_;
  Recorder recorder_;
  Chronicle chronicle_{parts_.trial, start_};
  FeedStage batches_;
};

}  // namespace feedbench
