#include "bench/harness/summary/energy.h"

#include <functional>
#include <optional>
#include <set>

#include "bench/harness/summary/measurement.h"
#include "bench/result/range.h"

namespace feedbench::bench {
namespace {

using Watts = std::optional<double>;

// A virtual machine may show counters that never move.
Watts PowerOver(double joules, Duration time) {
  return joules > 0 && time > Duration() ? Watts(joules / ToSeconds(time)) : std::nullopt;
}

Watts CpuPower(const Energy& before, const Energy& after, Duration time) {
  if (!before.has_cpu_joules() || !after.has_cpu_joules()) return std::nullopt;
  return PowerOver(after.cpu_joules() - before.cpu_joules(), time);
}

Watts TrainerCpuPower(const PeriodCounters& period) {
  return CpuPower(period.opened.host.energy(), period.closed.host.energy(),
                  period.closed.at - period.opened.at);
}

Watts TrainerGpuPower(const PeriodCounters& period) {
  const Energy& before = period.opened.host.energy();
  const Energy& after = period.closed.host.energy();
  if (!before.has_gpu_joules() || !after.has_gpu_joules()) return std::nullopt;
  return PowerOver(after.gpu_joules() - before.gpu_joules(), period.closed.at - period.opened.at);
}

// Each machine counts once, and the trainer's is in the trainer's figure.
Watts ServerPower(const PeriodCounters& period) {
  std::set<std::string> counted = {period.closed.machine_id};
  Watts sum;
  for (size_t i = 0; i < period.closed.servers.size(); ++i) {
    if (!period.Spans(i)) return std::nullopt;
    const ServerDescription& before = period.opened.servers[i];
    const ServerDescription& after = period.closed.servers[i];
    if (!counted.insert(after.host().machine_id()).second) continue;
    const Watts own = CpuPower(before.counters().energy(), after.counters().energy(),
                               Duration(after.clock_ns() - before.clock_ns()));
    if (!own) return std::nullopt;
    sum = sum.value_or(0) + *own;
  }
  return sum;
}

}  // namespace

void AddEnergy(const std::vector<Measurement>& repeats, const std::vector<PeriodCounters>& periods,
               double first_host_share, Run& run) {
  const auto for_a_sample = [&](Watts (*power)(const PeriodCounters&),
                                double share) -> std::optional<Range> {
    std::vector<double> joules;
    for (size_t i = 0; i < std::min(repeats.size(), periods.size()); ++i) {
      if (!HasRate(repeats[i])) continue;
      const Watts watts = power(periods[i]);
      if (!watts) return std::nullopt;
      joules.push_back(*watts / (share * RateOf(repeats[i])));
    }
    return joules.empty() ? std::nullopt : std::optional(RangeOf(joules, std::identity()));
  };
  if (const std::optional<Range> joules = for_a_sample(TrainerCpuPower, first_host_share))
    *run.mutable_trainer()->mutable_cpu_joules_per_sample() = *joules;
  if (const std::optional<Range> joules = for_a_sample(TrainerGpuPower, first_host_share))
    *run.mutable_trainer()->mutable_gpu_joules_per_sample() = *joules;
  if (const std::optional<Range> joules = for_a_sample(ServerPower, 1))
    *run.mutable_server()->mutable_cpu_joules_per_sample() = *joules;
}

}  // namespace feedbench::bench
