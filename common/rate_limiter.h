#pragma once

#include <cstddef>
#include <mutex>

#include "common/time_source.h"

namespace feedbench {

// Emulates something that can handle only so many samples, or bytes, a second. Any number of
// threads may share one.
class RateLimiter {
 public:
  // A rate of 0 means no limit, and costs nothing.
  explicit RateLimiter(double per_second, TimeSource& time = TimeSource::Real())
      : per_second_(per_second), time_(time) {}

  // Sleeps until what was admitted earlier, and then so many more, have had their time. That counts
  // from when they `arrived`, so oversleeping does not lower the rate, and idle time is not saved
  // up.
  void Admit(size_t count, Instant arrived);

  // Ends every sleep, now and later.
  void Cancel() { stop_.request_stop(); }

 private:
  const double per_second_;
  TimeSource& time_;
  std::stop_source stop_;
  std::mutex mutex_;
  Instant free_at_;
};

}  // namespace feedbench
