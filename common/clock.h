// The monotonic clock that every timing uses.

#pragma once

#include <chrono>
#include <cstdint>
#include <ctime>

namespace feedbench {

using Clock = std::chrono::steady_clock;
using Instant = Clock::time_point;
using Duration = std::chrono::nanoseconds;

inline Instant Now() { return Clock::now(); }

// Of the calling thread. It stands still while that is descheduled.
inline Duration ThreadCpuTime() {
  timespec time{};
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
  return std::chrono::seconds(time.tv_sec) + Duration(time.tv_nsec);
}

inline double ToSeconds(Duration duration) {
  return std::chrono::duration<double>(duration).count();
}

inline Duration FromSeconds(double seconds) {
  return std::chrono::round<Duration>(std::chrono::duration<double>(seconds));
}

// Instants in protos are nanoseconds since the clock's own start.
inline int64_t ToNanos(Instant instant) { return Duration(instant.time_since_epoch()).count(); }
inline Instant FromNanos(int64_t nanos) { return Instant(Duration(nanos)); }

}  // namespace feedbench
