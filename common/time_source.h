#pragma once

#include <stop_token>

#include "common/clock.h"

namespace feedbench {

// Reading the clock and sleeping. Whatever sleeps for a computed time takes one of these, so that a
// test can give it simulated time. Any number of threads may share the real one.
class TimeSource {
 public:
  static TimeSource& Real();

  virtual ~TimeSource() = default;
  virtual Instant Now() const = 0;

  // It may return a little late, and returns at once when a stop is requested.
  virtual void SleepUntil(Instant deadline, const std::stop_token& stop) = 0;
};

}  // namespace feedbench
