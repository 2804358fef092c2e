// An operation that stands in for a costly one.

#include <ctime>

#include "common/clock.h"
#include "pipeline/transform/operations.h"

namespace feedbench {
namespace {

constexpr double kMaxCpuSeconds = 10;

Duration ThreadCpuTime() {
  timespec time{};
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
  return std::chrono::seconds(time.tv_sec) + Duration(time.tv_nsec);
}

}  // namespace

Status AddCpuTime(const Parameters& given, Transform& transform) {
  ASSIGN_OR_RETURN(const double seconds, given.Seconds("time"));
  if (seconds > kMaxCpuSeconds) return UsageError("it may be at most {} s", kMaxCpuSeconds);
  transform.emulated = true;
  transform.operations.emplace_back([time = FromSeconds(seconds)](Workpiece&, Random&) {
    // By the thread's own clock, so that time spent descheduled does not count as work.
    for (const Duration end = ThreadCpuTime() + time; ThreadCpuTime() < end;) continue;
    return Status();
  });
  return {};
}

}  // namespace feedbench
