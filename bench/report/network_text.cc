#include "bench/report/network_text.h"

#include <algorithm>

#include <fmt/core.h>

#include "bench/report/layout.h"
#include "common/link/settings.h"
#include "common/units.h"

namespace feedbench {
namespace {

constexpr size_t kMostFaultRows = 8;

std::string Links(const Result& result) {
  std::vector<Row> rows = {{"emulated link, as delivered", "round trip, ms", "MB/s", "its cores"}};
  for (const Run* run : NotableRuns(result)) {
    for (const auto& [to, link] :
         {std::pair("servers", &run->link()), {"store", &run->storage_link()}}) {
      if (!link->has_bytes_per_second()) continue;
      rows.push_back(
          {fmt::format("{}, to the {}", run->name(), to), Spread(link->round_trip_seconds(), 1e3),
           Spread(link->bytes_per_second(), 1e-6), fmt::format("{:.2f}", link->cores())});
    }
  }
  return Block(rows);
}

std::string Faults(const Result& result) {
  std::vector<std::pair<const Run*, const FaultEffect*>> faults;
  for (const Run& run : result.runs()) {
    for (const FaultEffect& effect : run.faults()) faults.emplace_back(&run, &effect);
  }
  const size_t all = faults.size();
  if (all > kMostFaultRows) {
    std::ranges::stable_sort(faults, std::greater(),
                             [](const auto& fault) { return fault.second->stall_seconds(); });
    faults.resize(kMostFaultRows);
  }
  std::vector<Row> rows = {
      {all > kMostFaultRows ? fmt::format("worst of {} emulated faults", all) : "emulated fault",
       "run", "stall", "usual stall", "recovery"}};
  for (const auto& [run, effect] : faults) {
    const Fault& fault = effect->fault();
    rows.push_back(
        {fmt::format(
             "{}{} at {}{}", fault.storage() ? "storage " : "", fault.kind(),
             FormatSeconds(fault.at_seconds()),
             fault.length_seconds() > 0 ? " for " + FormatSeconds(fault.length_seconds()) : ""),
         run->name(), FormatSeconds(effect->stall_seconds()),
         Seconds(effect->has_usual_stall_seconds(), effect->usual_stall_seconds()),
         effect->has_recovery_seconds() ? FormatSeconds(effect->recovery_seconds()) : "not seen"});
  }
  return Block(rows);
}

std::string ServerShares(const Run& run) {
  if (run.servers_size() < 2) return "";
  double batches = 0;
  for (const ServerUse& server : run.servers()) batches += server.batches();
  std::vector<Row> rows = {{"server", "sessions lost", "batches"}};
  for (const ServerUse& server : run.servers()) {
    const double share = server.batches() / std::max(batches, 1.0);
    rows.push_back({server.address(), std::to_string(server.losses()), Percent(share), Bar(share)});
  }
  return Block(rows);
}

}  // namespace

std::vector<std::string> NetworkFacts(const Result& result) {
  const Scenario& scenario = result.scenario();
  std::vector<std::string> facts;
  const int servers = result.runs().rbegin()->servers_size();
  if (servers > 1) facts.push_back(Counted(servers, "server"));
  if (scenario.tls() == "on" && scenario.sweep().empty())
    facts.emplace_back(scenario.has_tls_cert() ? "mutual TLS" : "TLS");
  if (scenario.has_link()) facts.push_back("emulated " + DescribeLink(scenario.link()));
  if (result.dataset().has_storage_link()) {
    facts.push_back(fmt::format("emulated {} to {} store",
                                DescribeLink(result.dataset().storage_link()),
                                scenario.has_storage_link() ? "the" : "the server's"));
  }
  return facts;
}

std::string RenderNetwork(const Result& result) {
  return Links(result) + Faults(result) + ServerShares(*result.runs().rbegin());
}

std::string RenderStress(const Result& result) {
  std::vector<Row> rows = {{"clients", "samples/s", "MB/s", "p50", "p99", "longest", "slowest",
                            "errors", "memory", "threads"}};
  for (const Run& run : result.runs()) {
    const StressPoint& point = run.stress();
    const Latency& latency = point.latency_seconds();
    const bool timed = point.has_latency_seconds();
    rows.push_back(
        {std::to_string(point.clients()), Spread(run.samples_per_second()),
         FormatNumber(run.bytes_per_second().median() * 1e-6), Seconds(timed, latency.p50()),
         Seconds(timed, latency.p99()), Seconds(timed, latency.max()),
         point.errors() < point.clients() ? fmt::format("{:.2f}", point.slowest_share().median())
                                          : kNotMeasured,
         std::to_string(point.errors()),
         point.has_resident_bytes() ? FormatBytes(point.resident_bytes()) : kNotMeasured,
         point.has_server_threads() ? FormatCount(point.server_threads()) : kNotMeasured,
         point.knee() ? "knee" : ""});
  }
  return Block(rows);
}

}  // namespace feedbench
