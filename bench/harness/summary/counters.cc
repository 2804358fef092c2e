#include "bench/harness/summary/counters.h"

#include <algorithm>
#include <functional>
#include <numeric>

#include "bench/result/range.h"
#include "common/machine.h"

namespace feedbench::bench {
namespace {

// What one or more emulators did in a period.
struct Passage {
  void Add(const LinkCounters& before, const LinkCounters& after) {
    const double seconds = ToSeconds(Duration(after.clock_ns() - before.clock_ns()));
    bytes_per_second +=
        static_cast<double>(after.delivered_bytes() - before.delivered_bytes()) / seconds;
    cores += (after.cpu_seconds() - before.cpu_seconds()) / seconds;
    segments += after.segments() - before.segments();
    delay_seconds += after.delay_seconds() - before.delay_seconds();
  }

  double bytes_per_second = 0;
  double cores = 0;
  uint64_t segments = 0;
  double delay_seconds = 0;
};

// Nothing if no byte crossed.
std::optional<LinkReport> ReportOf(
    const std::vector<PeriodCounters>& periods,
    const std::function<void(const PeriodCounters&, Passage&)>& add) {
  std::vector<Passage> passages;
  for (const PeriodCounters& period : periods) add(period, passages.emplace_back());
  std::erase_if(passages, [](const Passage& passage) { return passage.segments == 0; });
  if (passages.empty()) return std::nullopt;
  LinkReport report;
  *report.mutable_bytes_per_second() = RangeOf(passages, &Passage::bytes_per_second);
  *report.mutable_round_trip_seconds() = RangeOf(passages, [](const Passage& passage) {
    return 2 * passage.delay_seconds / static_cast<double>(passage.segments);
  });
  report.set_cores(RangeOf(passages, &Passage::cores).median());
  return report;
}

std::optional<LinkReport> ReportOf(const std::vector<PeriodCounters>& periods,
                                   std::optional<LinkCounters> Snapshot::*link) {
  return ReportOf(periods, [link](const PeriodCounters& period, Passage& passage) {
    if (period.opened.*link && period.closed.*link)
      passage.Add(*(period.opened.*link), *(period.closed.*link));
  });
}

void AddServersLinks(const PeriodCounters& period, Passage& passage) {
  for (size_t i = 0; i < period.closed.servers.size(); ++i) {
    if (!period.Spans(i) || !period.closed.servers[i].has_storage_link()) continue;
    passage.Add(period.opened.servers[i].storage_link(), period.closed.servers[i].storage_link());
  }
}

// For each CPU.
std::vector<double> BusyShares(const HostCounters& before, const HostCounters& after) {
  std::vector<double> shares;
  for (int cpu = 0; cpu < std::min(before.busy_ticks_size(), after.busy_ticks_size()); ++cpu) {
    const auto busy = static_cast<double>(after.busy_ticks(cpu) - before.busy_ticks(cpu));
    const double all = busy + static_cast<double>(after.idle_ticks(cpu)) -
                       static_cast<double>(before.idle_ticks(cpu));
    if (all > 0) shares.push_back(std::min(busy / all, 1.0));
  }
  return shares;
}

HostLoad LoadOf(const std::vector<std::pair<HostCounters, HostCounters>>& periods) {
  HostLoad load;
  std::vector<double> busiest;
  double sent = 0;
  for (const auto& [before, after] : periods) {
    const std::vector<double> shares = BusyShares(before, after);
    if (!shares.empty()) busiest.push_back(std::ranges::max(shares));
    if (!after.has_retransmitted_segments()) continue;
    load.set_retransmits(load.retransmits() + static_cast<double>(after.retransmitted_segments() -
                                                                  before.retransmitted_segments()));
    sent += static_cast<double>(after.sent_segments() - before.sent_segments());
  }
  if (!busiest.empty()) load.set_busiest_core(Median(busiest));
  if (sent > 0) load.set_retransmitted_share(load.retransmits() / (sent + load.retransmits()));
  return load;
}

}  // namespace

bool PeriodCounters::Spans(size_t server) const {
  return server < std::min(opened.servers.size(), closed.servers.size()) &&
         opened.servers[server].instance() != 0 &&
         opened.servers[server].instance() == closed.servers[server].instance();
}

void AddLinks(const std::vector<PeriodCounters>& periods, Run& run) {
  if (const std::optional<LinkReport> link = ReportOf(periods, &Snapshot::link))
    *run.mutable_link() = *link;
  if (const std::optional<LinkReport> link = ReportOf(periods, &Snapshot::storage_link))
    *run.mutable_storage_link() = *link;
  if (run.has_link() || run.has_storage_link()) {
    run.set_link_emulator_cores(run.link().cores() + run.storage_link().cores());
  }
  if (const std::optional<LinkReport> link = ReportOf(periods, AddServersLinks))
    *run.mutable_storage_link() = *link;
}

void AddHostBusyShare(const std::vector<PeriodCounters>& periods, Run& run) {
  std::vector<double> means;
  for (const PeriodCounters& period : periods) {
    const std::vector<double> shares = BusyShares(period.opened.host, period.closed.host);
    if (!shares.empty())
      means.push_back(std::reduce(shares.begin(), shares.end()) /
                      static_cast<double>(shares.size()));
  }
  if (!means.empty()) run.set_host_busy_share(Median(means));
}

std::vector<HostLoad> HostLoads(const std::vector<PeriodCounters>& periods) {
  std::vector<std::vector<std::pair<HostCounters, HostCounters>>> hosts(1);
  for (const PeriodCounters& period : periods) {
    hosts.resize(std::max(hosts.size(), 1 + period.closed.servers.size()));
    hosts[0].emplace_back(period.opened.host, period.closed.host);
    for (size_t i = 0; i < period.closed.servers.size(); ++i) {
      if (period.Spans(i))
        hosts[1 + i].emplace_back(period.opened.servers[i].counters(),
                                  period.closed.servers[i].counters());
    }
  }
  std::vector<HostLoad> loads(hosts.size());
  std::ranges::transform(hosts, loads.begin(), LoadOf);
  return loads;
}

std::optional<double> ResidentBytes(const Snapshot& snapshot) {
  double bytes = 0;
  for (const ServerDescription& server : snapshot.servers) {
    if (server.instance() == 0) return std::nullopt;
    bytes += static_cast<double>(server.resident_bytes());
  }
  return bytes;
}

void AddServerUse(const ServerUse& use, Run& run) {
  const auto known = std::ranges::find(*run.mutable_servers(), use.address(), &ServerUse::address);
  ServerUse& total = known != run.mutable_servers()->end() ? *known : *run.add_servers();
  total.set_address(use.address());
  total.set_batches(total.batches() + use.batches());
  total.set_losses(total.losses() + use.losses());
  if (use.has_last_failure()) total.set_last_failure(use.last_failure());
}

}  // namespace feedbench::bench
