#include "bench/commands/stress/summary.h"

#include <algorithm>
#include <optional>

#include <fmt/core.h>

#include "bench/harness/summary/ranks.h"
#include "bench/harness/summary/reading.h"
#include "bench/result/range.h"
#include "common/histogram.h"
#include "common/machine.h"
#include "common/text.h"
#include "common/units.h"

namespace feedbench::bench::stress {
namespace {

using GroupMeasurements = std::vector<GroupMeasurement>;

constexpr int kMostCauses = 5;

double SlowestShare(const GroupMeasurement& repeat) {
  std::vector<double> rates;
  double sum = 0;
  for (const ClientMeasurement& client : repeat.clients) {
    if (client.failure.ok()) sum += rates.emplace_back(client.samples_per_second);
  }
  return sum > 0 ? std::ranges::min(rates) / sum * static_cast<double>(rates.size()) : 0;
}

void AddClients(const GroupMeasurement& repeat, Run& run) {
  StressPoint& point = *run.mutable_stress();
  for (const ClientMeasurement& client : repeat.clients) {
    for (const ServerUse& use : client.servers) AddServerUse(use, run);
    run.set_connections(std::max(run.connections(), client.connections));
    if (client.failure.ok()) continue;
    point.set_errors(point.errors() + 1);
    const std::string cause = fmt::format("{} ({})", Printable(FirstLine(Message(client.failure))),
                                          absl::StatusCodeToString(client.failure.code()));
    if (point.causes_size() < kMostCauses && std::ranges::count(point.causes(), cause) == 0)
      point.add_causes(cause);
  }
  // A repeat can end before its clients have noticed that a server froze.
  const std::vector<ServerDescription>& answers = repeat.period.closed.servers;
  for (int i = 0; i < run.servers_size() && std::ssize(answers) == run.servers_size(); ++i) {
    if (answers[i].instance() == 0 && !run.servers(i).has_last_failure()) {
      run.mutable_servers(i)->set_last_failure("at the end, it did not answer within a second");
    }
  }
  std::vector<Audit> audits(repeat.clients.size());
  std::ranges::transform(repeat.clients, audits.begin(), &ClientMeasurement::audit);
  const Audit audit = SumAudits(audits);
  if (!run.has_audit() || audit.missing() + audit.repeated() > 0) *run.mutable_audit() = audit;
}

void AddMemory(const GroupMeasurement& repeat, StressPoint& point) {
  const auto note = [&point](double bytes) {
    point.set_resident_bytes(std::max(point.resident_bytes(), bytes));
  };
  for (const Drift::Point& each : repeat.points) {
    if (each.has_resident_bytes()) note(each.resident_bytes());
  }
  if (const std::optional<double> bytes = ResidentBytes(repeat.period.closed)) note(*bytes);
  double budget = 0;
  for (const ServerDescription& server : repeat.period.opened.servers)
    budget += static_cast<double>(server.memory_budget_bytes());
  point.set_memory_budget_bytes(std::max(point.memory_budget_bytes(), budget));
  uint32_t threads = 0;
  for (const ServerDescription& server : repeat.period.closed.servers) threads += server.threads();
  if (threads > point.server_threads()) point.set_server_threads(threads);
}

// The snapshots are a little further apart than the period is long, so they give cores, and the
// period gives the rate.
void AddCpuTimes(const GroupMeasurements& repeats, Run& run) {
  const auto per_sample = [](const GroupMeasurement& m, double cpu_seconds) {
    const double cores = cpu_seconds / ToSeconds(m.period.closed.at - m.period.opened.at);
    return cores * m.seconds / static_cast<double>(std::max<uint64_t>(m.samples, 1));
  };
  *run.mutable_trainer()->mutable_cpu_seconds_per_sample() =
      RangeOf(repeats, [&](const GroupMeasurement& m) {
        const auto own = [](const Snapshot& at) {
          return at.cpu_seconds - at.link.value_or(LinkCounters()).cpu_seconds() -
                 at.storage_link.value_or(LinkCounters()).cpu_seconds();
        };
        return per_sample(m, own(m.period.closed) - own(m.period.opened));
      });
  run.mutable_server();
  std::vector<double> servers;
  for (const GroupMeasurement& m : repeats) {
    double seconds = 0;
    for (size_t i = 0; i < m.period.closed.servers.size(); ++i) {
      if (!m.period.Spans(i)) return;
      seconds +=
          m.period.closed.servers[i].cpu_seconds() - m.period.opened.servers[i].cpu_seconds();
    }
    servers.push_back(per_sample(m, seconds));
  }
  *run.mutable_server()->mutable_cpu_seconds_per_sample() = RangeOf(servers, std::identity());
}

void AddReading(const GroupMeasurements& repeats, const Result& result, Run& run) {
  std::vector<Traffic> traffic(repeats.size());
  std::ranges::transform(repeats, traffic.begin(), &GroupMeasurement::traffic);
  Reading& reading = *run.mutable_reading() = ReadingOf(traffic, result.dataset(), result.hosts(1));
  // Each session counts its whole server's reads from disk.
  if (run.stress().clients() > 1) {
    reading.clear_device_bytes();
    reading.set_cache_state("unknown");
  }
  for (const GroupMeasurement& repeat : repeats) {
    reading.set_stored_bytes(reading.stored_bytes() + static_cast<double>(repeat.stored_bytes));
  }
  const double bytes = std::max(result.dataset().bytes(), 1.0);
  reading.set_passes(reading.stored_bytes() / bytes);
  if (!run.audit().has_digest()) return;
  run.mutable_stress()->set_reads_per_epoch(reading.read_bytes() / bytes /
                                            result.scenario().runs().epochs() /
                                            static_cast<double>(repeats.size()));
}

}  // namespace

Run SummarizeClients(const GroupMeasurements& repeats, const Result& result) {
  const Scenario& scenario = result.scenario();
  Run run;
  StressPoint& point = *run.mutable_stress();
  point.set_clients(repeats.front().clients.size());
  run.set_name(Counted(point.clients(), "client"));
  run.set_prefetch(scenario.pipeline().prefetch());
  const auto rate = [&](uint64_t GroupMeasurement::*count) {
    return RangeOf(repeats, [count](const GroupMeasurement& m) {
      return static_cast<double>(m.*count) / m.seconds;
    });
  };
  *run.mutable_samples_per_second() = rate(&GroupMeasurement::samples);
  *run.mutable_bytes_per_second() = rate(&GroupMeasurement::payload_bytes);
  *point.mutable_batches_per_second() = rate(&GroupMeasurement::batches);
  *point.mutable_slowest_share() = RangeOf(repeats, SlowestShare);
  run.set_measured_steps(RangeOf(repeats, &GroupMeasurement::batches).low());
  run.set_measured_seconds(RangeOf(repeats, &GroupMeasurement::seconds).low());
  if (scenario.stress().has_arrival_rate())
    point.set_offered_batches_per_second(point.clients() * scenario.stress().arrival_rate());
  if (scenario.runs().has_soak_seconds()) *point.mutable_drift() = DriftOf(repeats.front().points);

  Durations latency;
  std::vector<PeriodCounters> periods;
  for (const GroupMeasurement& repeat : repeats) {
    Merge(repeat.latency, latency);
    AddClients(repeat, run);
    AddMemory(repeat, point);
    for (const FaultEffect& effect : repeat.faults)
      (*run.add_faults() = effect).set_repeat(periods.size());
    periods.push_back(repeat.period);
  }
  if (!latency.buckets().empty()) *point.mutable_latency_seconds() = Percentiles(latency);
  AddLinks(periods, run);
  AddCpuTimes(repeats, run);
  AddReading(repeats, result, run);
  return run;
}

Drift DriftOf(const std::vector<Drift::Point>& points) {
  Drift drift;
  drift.mutable_points()->Add(points.begin(), points.end());
  const std::span<const Drift::Point> kept = std::span(points).subspan(points.size() / 10);
  const size_t third = kept.size() / 3;
  const auto change = [&](double (Drift::Point::*figure)() const) -> std::optional<double> {
    double first = 0;
    double last = 0;
    for (const Drift::Point& point : kept.first(third)) first += (point.*figure)();
    for (const Drift::Point& point : kept.last(third)) last += (point.*figure)();
    return first > 0 ? std::optional(last / first - 1) : std::nullopt;
  };
  if (const std::optional<double> rate = change(&Drift::Point::samples_per_second))
    drift.set_rate_change(*rate);
  const std::optional<double> memory = change(&Drift::Point::resident_bytes);
  if (memory && std::ranges::all_of(kept, &Drift::Point::has_resident_bytes))
    drift.set_memory_change(*memory);
  return drift;
}

}  // namespace feedbench::bench::stress
