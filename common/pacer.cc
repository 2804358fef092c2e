#include "common/pacer.h"

#include <algorithm>

namespace feedbench {

void Pacer::Admit(size_t count, Instant arrived) {
  if (per_second_ <= 0) return;
  std::unique_lock lock(mutex_);
  free_at_ = std::max(free_at_, arrived) + FromSeconds(static_cast<double>(count) / per_second_);
  wake_.wait_until(lock, Instant(free_at_), [this] { return cancelled_; });
}

void Pacer::Cancel() {
  const std::scoped_lock lock(mutex_);
  cancelled_ = true;
  wake_.notify_all();
}

}  // namespace feedbench
