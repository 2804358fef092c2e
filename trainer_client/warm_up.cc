#include "trainer_client/warm_up.h"

#include <algorithm>

#include "common/histogram.h"
#include "common/trial_time.h"

namespace feedbench::trainer_client {
namespace {

// HTTP/2's flow-control window needs several to open.
constexpr int kRoundTrips = 5;
constexpr double kLongestStoreDelaySeconds = 1;
// A loader takes about this long to see that it should grow again, however fast its store.
constexpr Duration kLoadersRound = std::chrono::milliseconds(50);
constexpr double kDrainingRatio = 1.1;

}  // namespace

WarmUp::WarmUp(const Trial& trial, const FlowSizer& sizer, Duration round_trip, Instant start)
    : trial_(trial),
      sizer_(sizer),
      earliest_end_(start + FromSeconds(trial.warm_up_seconds()) + kRoundTrips * round_trip) {}

void WarmUp::Take(Instant now, const BatchHeader& batch, const Stall& stall) {
  // A model's first step can take many seconds, as when cuDNN tunes itself.
  if (++taken_ <= (trial_.has_model() ? 2 : 1)) first_taken_ = now;
  if (!store_delay_ && batch.traffic().has_first_byte()) {
    store_delay_ = FromSeconds(
        std::min(Quantiles(batch.traffic().first_byte())[2], kLongestStoreDelaySeconds));
  }
  Duration reading{};
  for (const StageSpan& span : batch.stage_spans()) {
    if (span.stage() != StageSpan::STORAGE) continue;
    read_ = std::max(read_, FromNanos(span.ended_ns()));
    reading = Duration(span.ended_ns() - span.began_ns());
  }
  // The batches that show what came of growing are only now being read.
  if (batch.traffic().growing() && stall.length > Duration())
    loader_settled_at_ = std::max(loader_settled_at_, now + kLoadersRound + 3 * reading / 2);
  cycle_.push_back({now, read_});
  while (cycle_.size() > sizer_.prefetch() + 1) cycle_.pop_front();
}

bool WarmUp::Over(Instant now) const {
  const uint64_t planned = trial_.open().order().steps().count();
  if (planned > 0 && taken_ >= planned / 4 && taken_ > sizer_.prefetch()) return true;
  const Duration longest =
      FromSeconds(trial_.longest_warm_up_seconds()) + kWarmUpStoreDelays * store_delay();
  if (now >= first_taken_ + longest && taken_ >= (trial_.has_model() ? 2 : 1)) return true;
  return now >= earliest_end_ && sizer_.settled() && !Growing(now) && !DrainsReadAhead();
}

// After a pause, such as a model's first step, the trainer lives off what was read meanwhile, at a
// rate that storage could not keep up.
bool WarmUp::DrainsReadAhead() const {
  const auto since = [last = cycle_.back()](const Arrival& earlier) {
    return last.read - earlier.read > kDrainingRatio * (last.taken - earlier.taken);
  };
  // The whole cycle may have the pause in it, and two batches alone may have been read together.
  return since(cycle_.front()) || since(cycle_[cycle_.size() - 2]);
}

}  // namespace feedbench::trainer_client
