#pragma once

#include <cstdint>

#include "common/clock.h"

namespace feedbench::bench::stress {

// When one client's requests fall due: at even intervals, or in a closed loop whenever it looks.
class ArrivalSchedule {
 public:
  // `rate` is in requests a second, or 0 for a closed loop. The first is due `phase` of an interval
  // after `start`.
  ArrivalSchedule(double rate, double phase, Instant start)
      : interval_(rate > 0 ? FromSeconds(1 / rate) : Duration()),
        next_(start + FromSeconds(phase * ToSeconds(interval_))) {}

  Instant Next(Instant now) const { return closed_loop() ? now : next_; }
  void Advance() { next_ += interval_; }

  // Forgives the requests that are overdue.
  void SkipTo(Instant now) {
    if (Next(now) < now) next_ += ((now - next_) / interval_ + 1) * interval_;
  }

  void BeginPeriod(Instant now) {
    SkipTo(now);
    first_in_period_ = next_;
  }

  // How many have fallen due since then. A closed loop has no limit.
  uint64_t DueInPeriod(Instant now) const {
    if (closed_loop()) return UINT64_MAX;
    return static_cast<uint64_t>((now - first_in_period_ + interval_) / interval_);
  }

 private:
  bool closed_loop() const { return interval_ == Duration(); }

  Duration interval_;
  Instant next_;
  Instant first_in_period_;
};

}  // namespace feedbench::bench::stress
