#pragma once

#include <cstdint>
#include <deque>

#include "common/clock.h"
#include "protos/trial.pb.h"

namespace feedbench {

// Decides when measuring may begin, and until then sizes the prefetch and the connections if the
// trial leaves them open.
//
// Warm-up lasts until more batches than the prefetch have been taken since either last grew, so
// that none that piled up at the start is counted, and until the trial's warm-up time and ten round
// trips have passed. New connections get ten more, and two cycles of the credit. In a trial of few
// steps, all that may claim only the first quarter of them.
class WarmUp {
 public:
  WarmUp(const Trial& trial, Duration round_trip, Instant start);

  bool over() const { return over_; }
  uint32_t prefetch() const { return prefetch_; }
  // To each server.
  uint32_t connections() const { return connections_; }

  // Notes that a batch was taken, and returns the credit to grant: 1, and any growth.
  uint32_t Take(Instant now, const BatchHeader& batch);

 private:
  struct Arrival {
    Instant taken;
    // When storage had read it, and all before it.
    Instant read;
  };

  void FollowReads(Instant now, const Traffic& traffic);
  bool DrainsReadAhead() const;
  uint32_t BasePrefetch() const;
  double BatchesInARoundTrip() const;
  uint32_t NeededConnections(const BatchHeader& batch) const;
  uint32_t NeededPrefetch(const BatchHeader& batch) const;

  const Trial trial_;
  const Duration round_trip_;

  Instant earliest_end_;
  uint32_t reads_in_flight_ = 0;

  Instant settled_at_;
  uint32_t unsettled_batches_ = 0;
  uint32_t connections_;
  uint32_t prefetch_;
  uint64_t taken_ = 0;
  // The last prefetch + 1 takings: one whole cycle of the credit.
  std::deque<Arrival> cycle_;
  Instant read_;
  bool over_ = false;
};

}  // namespace feedbench
