#pragma once

#include <cstdint>
#include <deque>
#include <optional>

#include "common/clock.h"
#include "protos/trial.pb.h"
#include "trainer_client/flow_sizer.h"

namespace feedbench::trainer_client {

// Decides when measuring may begin.
//
// That is once the trial's warm-up time and a few round trips have passed, every size has stopped
// growing, and the trainer is not living off batches that piled up. It is at the latest the trial's
// longest warm-up after the first batch or a model's first step, or a quarter of the way through a
// trial of few steps.
class WarmUp {
 public:
  // The trial and the sizer must outlive it.
  WarmUp(const Trial& trial, const FlowSizer& sizer, Duration round_trip, Instant start);

  // Notes that a batch was taken. The sizer has seen it.
  void Take(Instant now, const BatchHeader& batch, const Stall& stall);

  // Ask after each step.
  bool Over(Instant now) const;

  // Some size is still growing.
  bool Growing(Instant now) const { return sizer_.growing() || now < loader_settled_at_; }

  // From a request to a bucket until its first byte, near the start. 0 for files.
  Duration store_delay() const { return store_delay_.value_or(Duration()); }

 private:
  struct Arrival {
    Instant taken;
    // When storage had read it, and all before it.
    Instant read;
  };

  bool DrainsReadAhead() const;

  const Trial& trial_;
  const FlowSizer& sizer_;
  const Instant earliest_end_;
  Instant first_taken_;
  Instant loader_settled_at_;
  std::optional<Duration> store_delay_;
  uint64_t taken_ = 0;
  // The last prefetch + 1 takings: one whole cycle of the credit.
  std::deque<Arrival> cycle_;
  Instant read_;
};

}  // namespace feedbench::trainer_client
