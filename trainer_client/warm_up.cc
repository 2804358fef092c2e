#include "trainer_client/warm_up.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "common/histogram.h"

namespace feedbench {
namespace {

constexpr uint32_t kMostPrefetch = 4096;
constexpr uint64_t kPrefetchBudgetBytes = 1 << 30;
// HTTP/2's window needs several to open.
constexpr int kRoundTrips = 10;
// While credit limits the rate, the rate understates the need. This factor lets it catch up.
constexpr double kGain = 1.5;
// A connection that is held to its window gives a rate that needs just that one. This doubles them.
constexpr double kConnectionGain = 2;
constexpr uint32_t kMostConnections = 64;
constexpr double kLongestStoreDelaySeconds = 0.5;
constexpr double kDrainingRatio = 1.1;

uint64_t MostPrefetch(const BatchHeader& batch) {
  return std::min<uint64_t>(kMostPrefetch,
                            kPrefetchBudgetBytes / std::max<uint64_t>(batch.payload_bytes(), 1));
}

}  // namespace

WarmUp::WarmUp(const Trial& trial, Duration round_trip, Instant start)
    : trial_(trial),
      round_trip_(round_trip),
      earliest_end_(start + FromSeconds(trial.warm_up_seconds()) + kRoundTrips * round_trip),
      connections_(std::max(trial.route().connections(), 1U)),
      prefetch_(trial.prefetch() > 0 ? trial.prefetch() : BasePrefetch()) {}

uint32_t WarmUp::Take(Instant now, const BatchHeader& batch) {
  if (over_) return 1;
  ++taken_;
  FollowReads(now, batch.traffic());
  if (unsettled_batches_ > 0 && now >= settled_at_) --unsettled_batches_;
  for (const Visit& visit : batch.visits()) {
    if (visit.stage() == Visit::STORAGE) read_ = std::max(read_, FromNanos(visit.ended_ns()));
  }
  cycle_.push_back({now, read_});
  if (cycle_.size() <= prefetch_) return 1;

  const uint32_t connections = std::exchange(connections_, NeededConnections(batch));
  const uint32_t prefetch = std::exchange(prefetch_, NeededPrefetch(batch));
  if (connections_ > connections) {
    // The batches asked for until the new ones are up to speed still queue on the old ones.
    settled_at_ = now + kRoundTrips * round_trip_;
    unsettled_batches_ = 2 * prefetch_;
  }
  if (connections_ > connections || prefetch_ > prefetch) {
    cycle_.clear();
    return 1 + prefetch_ - prefetch;
  }
  const uint64_t planned = trial_.open().order().steps().count();
  over_ = (now >= earliest_end_ && unsettled_batches_ == 0 && !DrainsReadAhead()) ||
          (planned > 0 && taken_ >= planned / 4);
  cycle_.pop_front();
  return 1;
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

// A loader sizes its reads in flight within ten of the store's round trips.
void WarmUp::FollowReads(Instant now, const Traffic& traffic) {
  if (!traffic.has_first_byte() || traffic.reads_in_flight() <= reads_in_flight_ ||
      trial_.open().order().reads_in_flight() > 0 || trial_.dataset().shards() > 0) {
    return;
  }
  reads_in_flight_ = traffic.reads_in_flight();
  const double delay = std::min(Percentiles(traffic.first_byte()).p50(), kLongestStoreDelaySeconds);
  earliest_end_ = std::max(earliest_end_, now + kRoundTrips * FromSeconds(delay));
}

// One batch in each stage and one to spare, or more where a batch cannot occupy all the decode
// threads or all the connections.
uint32_t WarmUp::BasePrefetch() const {
  const Order& order = trial_.open().order();
  const uint32_t servers = std::max(trial_.route().servers_size(), 1);
  const uint32_t workers = std::max(servers * order.workers(), trial_.trainer_workers());
  return std::min(kMostPrefetch, std::max({4U, 2 + 2 * workers / order.recipe().batch_size(),
                                           1 + servers * (1 + connections_)}));
}

double WarmUp::BatchesInARoundTrip() const {
  const Duration cycle =
      std::max<Duration>({cycle_.back().taken - cycle_.front().taken, round_trip_, Duration(1)});
  return prefetch_ * ToSeconds(round_trip_) / ToSeconds(cycle);
}

uint32_t WarmUp::NeededConnections(const BatchHeader& batch) const {
  const Route& route = trial_.route();
  if (route.window_bytes() == 0) return connections_;
  const Order& order = trial_.open().order();
  const bool encoded = order.recipe().payload() == Recipe::ENCODED && order.scope() == Order::WHOLE;
  const auto bytes = static_cast<double>(encoded ? batch.stored_bytes() : batch.payload_bytes());
  const uint64_t servers = std::max(route.servers_size(), 1);
  const double windows = BatchesInARoundTrip() * bytes / route.window_bytes();
  // Each carries one batch at a time.
  const uint64_t useful =
      (trial_.prefetch() > 0 ? trial_.prefetch() : MostPrefetch(batch)) / servers;
  const auto needed =
      static_cast<uint64_t>(std::ceil(kConnectionGain * windows / static_cast<double>(servers)));
  return std::max<uint64_t>(connections_, std::min<uint64_t>({needed, useful, kMostConnections}));
}

uint32_t WarmUp::NeededPrefetch(const BatchHeader& batch) const {
  if (trial_.prefetch() > 0) return prefetch_;
  const auto in_transit = static_cast<uint64_t>(kGain * BatchesInARoundTrip());
  return std::max<uint64_t>(prefetch_, std::min(BasePrefetch() + in_transit, MostPrefetch(batch)));
}

}  // namespace feedbench
