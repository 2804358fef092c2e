#pragma once

#include "common/clock.h"
#include "protos/trial.pb.h"
#include "trainer_client/recorder.h"

namespace feedbench::trainer_client {

// What happened when, which a Recorder's sums leave out: CPU time and memory as the trial goes on,
// and batches' timelines. Without `trace` in the trial, it keeps only the period's first few.
class TimelineRecorder {
 public:
  TimelineRecorder(const Trial& trial, Instant start) : traced_(trial.trace()), start_(start) {}

  void Add(const BatchHeader& header, const Turn& turn, bool measuring);
  void MoveInto(Measurement& measurement);

 private:
  void AddMoment(const BatchHeader& header, Instant now);
  BatchTimeline TimelineOf(const BatchHeader& header, const Turn& turn) const;

  const bool traced_;
  const Instant start_;
  Duration interval_ = std::chrono::milliseconds(250);
  Instant next_moment_;
  Measurement kept_;
};

}  // namespace feedbench::trainer_client
