#include "common/pacer.h"

#include <algorithm>

namespace feedbench {
namespace {

// A caller that is this late keeps its place, so that oversleeping does not lower the rate.
constexpr Duration kGrace = std::chrono::milliseconds(5);

}  // namespace

void Pacer::Admit(size_t count) {
  if (per_second_ <= 0) return;
  std::unique_lock lock(mutex_);
  const Instant turn = std::max(free_at_, Now() - kGrace);
  free_at_ = turn + FromSeconds(static_cast<double>(count) / per_second_);
  wake_.wait_until(lock, turn, [this] { return cancelled_; });
}

void Pacer::Cancel() {
  const std::scoped_lock lock(mutex_);
  cancelled_ = true;
  wake_.notify_all();
}

}  // namespace feedbench
