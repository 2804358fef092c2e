#include "trainer_client/warm_up.h"

#include <algorithm>
#include <utility>

namespace feedbench {
namespace {

constexpr uint32_t kMostPrefetch = 4096;
constexpr uint64_t kPrefetchBudgetBytes = 1 << 30;
// HTTP/2's window needs several to open.
constexpr int kRoundTrips = 10;
// While credit limits the rate, the rate understates the need. This factor lets it catch up.
constexpr double kGain = 1.5;

// One batch in each stage and one to spare, or more where a batch cannot occupy all the decode
// threads or all the connections.
uint32_t BasePrefetch(const Trial& trial) {
  const Order& order = trial.open().order();
  const uint32_t workers = std::max(order.workers(), trial.trainer_workers());
  return std::min(kMostPrefetch, std::max({4U, 2 + 2 * workers / order.recipe().batch_size(),
                                           2 + trial.route().connections()}));
}

}  // namespace

WarmUp::WarmUp(const Trial& trial, Duration round_trip, Instant start)
    : self_sizing_(trial.prefetch() == 0),
      base_prefetch_(BasePrefetch(trial)),
      round_trip_(round_trip),
      earliest_end_(start + FromSeconds(trial.warm_up_seconds()) + kRoundTrips * round_trip),
      planned_steps_(trial.open().order().steps().count()),
      prefetch_(self_sizing_ ? base_prefetch_ : trial.prefetch()) {}

uint32_t WarmUp::Take(Instant now, uint64_t batch_bytes) {
  if (over_) return 1;
  ++taken_;
  cycle_.push_back(now);
  if (cycle_.size() <= prefetch_) return 1;

  const uint32_t needed = self_sizing_ ? Needed(batch_bytes) : 0;
  if (needed > prefetch_) {
    cycle_.clear();
    return 1 + needed - std::exchange(prefetch_, needed);
  }
  cycle_.pop_front();
  over_ = now >= earliest_end_ || (planned_steps_ > 0 && taken_ >= planned_steps_ / 4);
  return 1;
}

// The base, and the batches that go by in a round trip.
uint32_t WarmUp::Needed(uint64_t batch_bytes) const {
  const Duration cycle =
      std::max<Duration>({cycle_.back() - cycle_.front(), round_trip_, Duration(1)});
  const auto in_transit =
      static_cast<uint64_t>(kGain * prefetch_ * ToSeconds(round_trip_) / ToSeconds(cycle));
  return std::min<uint64_t>({base_prefetch_ + in_transit, kMostPrefetch,
                             kPrefetchBudgetBytes / std::max<uint64_t>(batch_bytes, 1)});
}

}  // namespace feedbench
