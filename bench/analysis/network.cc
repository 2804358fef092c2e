#include "bench/analysis/network.h"

#include <algorithm>
#include <functional>
#include <numeric>

#include <fmt/core.h>

#include "bench/analysis/range.h"
#include "common/units.h"

namespace feedbench {
namespace {

// What one or more emulators did in a window.
struct Passage {
  void Add(const LinkCounters& before, const LinkCounters& after) {
    const double seconds = ToSeconds(Duration(after.clock_ns() - before.clock_ns()));
    bytes_per_second +=
        static_cast<double>(after.delivered_bytes() - before.delivered_bytes()) / seconds;
    cores += (after.cpu_seconds() - before.cpu_seconds()) / seconds;
    parcels += after.parcels() - before.parcels();
    delay_seconds += after.delay_seconds() - before.delay_seconds();
  }

  double bytes_per_second = 0;
  double cores = 0;
  uint64_t parcels = 0;
  double delay_seconds = 0;
};

// Nothing if no byte crossed.
std::optional<LinkReport> ReportOf(const std::vector<Window>& windows,
                                   const std::function<void(const Window&, Passage&)>& add) {
  std::vector<Passage> passages;
  for (const Window& window : windows) add(window, passages.emplace_back());
  std::erase_if(passages, [](const Passage& passage) { return passage.parcels == 0; });
  if (passages.empty()) return std::nullopt;
  LinkReport report;
  *report.mutable_bytes_per_second() = RangeOf(passages, &Passage::bytes_per_second);
  *report.mutable_round_trip_seconds() = RangeOf(passages, [](const Passage& passage) {
    return 2 * passage.delay_seconds / static_cast<double>(passage.parcels);
  });
  report.set_cores(RangeOf(passages, &Passage::cores).median());
  return report;
}

std::optional<LinkReport> ReportOf(const std::vector<Window>& windows,
                                   std::optional<LinkCounters> Snapshot::*link) {
  return ReportOf(windows, [link](const Window& window, Passage& passage) {
    if (window.opened.*link && window.closed.*link)
      passage.Add(*(window.opened.*link), *(window.closed.*link));
  });
}

void AddServersLinks(const Window& window, Passage& passage) {
  for (size_t i = 0; i < window.closed.servers.size(); ++i) {
    if (!window.Spans(i) || !window.closed.servers[i].has_storage_link()) continue;
    passage.Add(window.opened.servers[i].storage_link(), window.closed.servers[i].storage_link());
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

HostLoad LoadOf(const std::vector<std::pair<HostCounters, HostCounters>>& windows) {
  HostLoad load;
  std::vector<double> busiest;
  double sent = 0;
  for (const auto& [before, after] : windows) {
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

bool Window::Spans(size_t server) const {
  return server < std::min(opened.servers.size(), closed.servers.size()) &&
         opened.servers[server].instance() != 0 &&
         opened.servers[server].instance() == closed.servers[server].instance();
}

void AddLinks(const std::vector<Window>& windows, Run& run) {
  if (const std::optional<LinkReport> link = ReportOf(windows, &Snapshot::link))
    *run.mutable_link() = *link;
  if (const std::optional<LinkReport> link = ReportOf(windows, &Snapshot::storage_link))
    *run.mutable_storage_link() = *link;
  if (run.has_link() || run.has_storage_link()) {
    run.set_link_emulator_cores(run.link().cores() + run.storage_link().cores());
  }
  if (const std::optional<LinkReport> link = ReportOf(windows, AddServersLinks))
    *run.mutable_storage_link() = *link;
}

void AddHostBusyShare(const std::vector<Window>& windows, Run& run) {
  std::vector<double> means;
  for (const Window& window : windows) {
    const std::vector<double> shares = BusyShares(window.opened.host, window.closed.host);
    if (!shares.empty())
      means.push_back(std::reduce(shares.begin(), shares.end()) /
                      static_cast<double>(shares.size()));
  }
  if (!means.empty()) run.set_host_busy_share(Median(means));
}

std::vector<HostLoad> HostLoads(const std::vector<Window>& windows) {
  std::vector<std::vector<std::pair<HostCounters, HostCounters>>> hosts(1);
  for (const Window& window : windows) {
    hosts.resize(std::max(hosts.size(), 1 + window.closed.servers.size()));
    hosts[0].emplace_back(window.opened.host, window.closed.host);
    for (size_t i = 0; i < window.closed.servers.size(); ++i) {
      if (window.Spans(i))
        hosts[1 + i].emplace_back(window.opened.servers[i].counters(),
                                  window.closed.servers[i].counters());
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

std::string RunPhrase(const Run& run) {
  return fmt::format(fmt::runtime(run.has_stress() ? "the run of {}" : "the {} run"), run.name());
}

std::string FaultSentence(const Run& run) {
  if (run.faults().empty()) return "";
  const double stall =
      std::ranges::max(run.faults(), {}, &FaultEffect::stall_seconds).stall_seconds();
  const auto recovered = std::ranges::count_if(run.faults(), &FaultEffect::has_recovery_seconds);
  const double slowest =
      std::ranges::max(run.faults(), {}, &FaultEffect::recovery_seconds).recovery_seconds();
  const std::string recovery =
      recovered < run.faults_size()
          ? fmt::format("{} had no recovery in sight",
                        Counted(static_cast<double>(run.faults_size() - recovered), "fault"))
      : slowest > 0 ? "recovery took up to " + FormatSeconds(slowest)
                    : "the rate held";
  return fmt::format("Under {} in {}, stalls lasted up to {}, and {}.",
                     Counted(run.faults_size(), "emulated fault"), RunPhrase(run),
                     FormatSeconds(stall), recovery);
}

}  // namespace feedbench
