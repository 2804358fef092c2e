#include "common/rate_limiter.h"

#include <algorithm>

namespace feedbench {

void RateLimiter::Admit(size_t count, Instant arrived) {
  if (per_second_ <= 0) return;
  std::unique_lock lock(mutex_);
  const Instant free_at = free_at_ =
      std::max(free_at_, arrived) + FromSeconds(static_cast<double>(count) / per_second_);
  lock.unlock();
  time_.SleepUntil(free_at, stop_.get_token());
}

}  // namespace feedbench
