#include "common/time_source.h"

#include <condition_variable>
#include <mutex>
#include <thread>

namespace feedbench {
namespace {

class RealTime final : public TimeSource {
 public:
  Instant Now() const override { return feedbench::Now(); }

  void SleepUntil(Instant deadline, const std::stop_token& stop) override {
    if (!stop.stop_possible()) return std::this_thread::sleep_until(deadline);
    std::mutex mutex;
    std::unique_lock lock(mutex);
    std::condition_variable_any().wait_until(lock, stop, deadline, [] { return false; });
  }
};

}  // namespace

TimeSource& TimeSource::Real() {
  static RealTime time;
  return time;
}

}  // namespace feedbench
