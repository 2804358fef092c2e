#include "trainer_client/stall_ledger.h"

#include <algorithm>

#include "common/histogram.h"

namespace feedbench {
namespace {

// A stage that stood idle for less than this share of the time between batches is saturated.
constexpr double kIdleShare = 0.15;

StageMeasurement& Entry(Measurement& measurement, Visit::Stage stage) {
  for (StageMeasurement& entry : *measurement.mutable_stages()) {
    if (entry.stage() == stage) return entry;
  }
  StageMeasurement& entry = *measurement.add_stages();
  entry.set_stage(stage);
  return entry;
}

}  // namespace

Stall StallLedger::Add(const BatchHeader& header, Instant asked, Instant usable,
                       Measurement* measurement, std::optional<Visit::Stage> struck) {
  int64_t ready_ns = header.credited_ns();
  for (const Visit& visit : header.visits()) {
    if (measurement != nullptr) {
      StageMeasurement& entry = Entry(*measurement, visit.stage());
      Record(Duration(visit.ended_ns() - visit.began_ns()), *entry.mutable_latency());
      Record(Duration(visit.began_ns() - ready_ns), *entry.mutable_waiting());
    }
    ready_ns = std::max(ready_ns, visit.ended_ns());
  }

  // What remains once the last stage has finished is our own handing over.
  const Instant ready = std::clamp(FromNanos(ready_ns), asked, usable);
  if (!struck && header.asked_again()) struck = Visit::NETWORK;
  const Stall stall{ready - asked, struck ? struck : Saturated(header, ready_ns)};
  if (measurement != nullptr) {
    Record(usable - asked, *measurement->mutable_stall());
    measurement->set_harness_stall_seconds(measurement->harness_stall_seconds() +
                                           ToSeconds(usable - ready));
    const double seconds = ToSeconds(stall.length);
    if (stall.stage) {
      StageMeasurement& entry = Entry(*measurement, *stall.stage);
      entry.set_stall_seconds(entry.stall_seconds() + seconds);
    } else {
      measurement->set_prefetch_stall_seconds(measurement->prefetch_stall_seconds() + seconds);
    }
  }

  for (const Visit& visit : header.visits()) {
    int64_t& free_ns = FreeNs(header, visit);
    free_ns = std::max(free_ns, visit.ended_ns());
  }
  last_ready_ns_ = std::max(last_ready_ns_, ready_ns);
  return stall;
}

std::optional<Visit::Stage> StallLedger::Saturated(const BatchHeader& header, int64_t ready_ns) {
  // No stage can be saturated yet.
  if (free_ns_.empty() && !header.visits().empty()) {
    return std::ranges::max_element(
               header.visits(), {},
               [](const Visit& visit) { return visit.ended_ns() - visit.began_ns(); })
        ->stage();
  }
  const auto tolerance_ns = static_cast<int64_t>(
      kIdleShare * static_cast<double>(std::max<int64_t>(ready_ns - last_ready_ns_, 0)));
  std::optional<Visit::Stage> saturated;
  int64_t least_idle_ns = tolerance_ns;
  int64_t reached_ns = header.credited_ns();
  for (const Visit& visit : header.visits()) {
    // Reading ahead finished this one before there was credit for it.
    if (visit.ended_ns() <= reached_ns) continue;
    // Negative if the batch had to queue.
    int64_t idle_ns = std::min(reached_ns, visit.began_ns()) - FreeNs(header, visit) +
                      (visit.stage() == Visit::NETWORK ? transit_ns_ : 0);
    // It may also have queued behind other clients' work, or for a throttle.
    const int64_t waited_ns = visit.began_ns() - reached_ns;
    if (waited_ns > tolerance_ns) idle_ns = std::min(idle_ns, -waited_ns);
    if (idle_ns <= least_idle_ns) {
      least_idle_ns = idle_ns;
      saturated = visit.stage();
    }
    reached_ns = visit.ended_ns();
  }
  return saturated;
}

int64_t& StallLedger::FreeNs(const BatchHeader& header, const Visit& visit) {
  const auto network = std::ranges::find(header.visits(), Visit::NETWORK, &Visit::stage);
  const auto stage = std::ranges::find(header.visits(), visit.stage(), &Visit::stage);
  return free_ns_[{visit.stage(), stage < network ? header.server() : 0}];
}

}  // namespace feedbench
