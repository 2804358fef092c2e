#include "common/size_search.h"

#include <algorithm>
#include <utility>

namespace feedbench {
namespace {

// One round is enough to show the first gain. The second takes a few, or a long one.
constexpr double kClearGain = 0.4;
constexpr double kLeastGain = 0.06;
// Of the gain that would be in proportion to the size.
constexpr double kPastTheKnee = 0.4;
constexpr double kInProportion = 0.85;
// Beyond it, to overshoot costs many sockets.
constexpr uint64_t kLargestFastStep = 1024;
constexpr uint64_t kRoundsToJudge = 3;
constexpr double kSecondsToJudge = 0.75;
constexpr uint64_t kFirstRest = 16;

}  // namespace

void SizeSearch::AddRound(double amount, double seconds) {
  // A change takes a round to show, and only the end of a rest says how things stand.
  const uint64_t ignored = before_ || !settled() ? 1 : rest_ - kRoundsToJudge;
  if (++rounds_ <= ignored) return;
  amount_ += amount;
  seconds_ += seconds;
  const double rate = amount_ / seconds_;
  const bool enough_rounds = rounds_ >= ignored + kRoundsToJudge || seconds_ >= kSecondsToJudge;
  uint64_t factor = 2;
  if (before_) {
    if (rate < (1 + kClearGain) * before_->rate && !enough_rounds) return;
    const Level before = *std::exchange(before_, std::nullopt);
    const double gain = rate / before.rate;
    const double proportion = gain * static_cast<double>(before.size) / static_cast<double>(size_);
    // Users of one bottleneck gain from each other without end, but their items take ever longer.
    best_rate_of_each_ =
        std::max(best_rate_of_each_, before.rate / static_cast<double>(before.size));
    const bool queueing = rate < kPastTheKnee * best_rate_of_each_ * static_cast<double>(size_);
    const bool gained = gain >= 1 + kLeastGain;
    rest_ = gained && !queueing ? 0 : std::max(4 * rest_, kFirstRest);
    if (settled()) return Become(gained ? size_ : before.size);
    if (proportion >= kInProportion && fastest_ * size_ <= kLargestFastStep) factor = fastest_;
  } else if (settled() && !enough_rounds) {
    return;
  }
  if (size_ >= most_) return;
  before_ = {size_, rate};
  Become(std::min(factor * size_, most_));
}

void SizeSearch::Become(uint64_t size) {
  size_ = size;
  rounds_ = 0;
  amount_ = seconds_ = 0;
}

}  // namespace feedbench
