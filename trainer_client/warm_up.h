#pragma once

#include <cstdint>
#include <deque>

#include "common/clock.h"
#include "protos/trial.pb.h"

namespace feedbench {

// Decides when measuring may begin, and until then sizes the prefetch if the trial leaves it open.
//
// Warm-up lasts until more batches than the prefetch have been taken since the prefetch last grew,
// so that none that piled up at the start is counted, and until the trial's warm-up time and ten
// round trips have passed. In a trial of few steps, time may claim only the first quarter of them.
class WarmUp {
 public:
  WarmUp(const Trial& trial, Duration round_trip, Instant start);

  bool over() const { return over_; }
  uint32_t prefetch() const { return prefetch_; }

  // Notes that a batch was taken, and returns the credit to grant: 1, and any growth.
  uint32_t Take(Instant now, uint64_t batch_bytes);

 private:
  uint32_t Needed(uint64_t batch_bytes) const;

  const bool self_sizing_;
  const uint32_t base_prefetch_;
  const Duration round_trip_;
  const Instant earliest_end_;
  const uint64_t planned_steps_;

  uint32_t prefetch_;
  uint64_t taken_ = 0;
  // The last prefetch + 1 takings: one whole cycle of the credit.
  std::deque<Instant> cycle_;
  bool over_ = false;
};

}  // namespace feedbench
