#include <algorithm>

#include <fmt/core.h>

#include "bench/commands/net/net.h"
#include "bench/document/cells.h"
#include "bench/document/document.h"
#include "bench/document/table.h"
#include "bench/presentation/cluster_tables.h"
#include "bench/presentation/grid_charts.h"
#include "bench/presentation/result_document.h"
#include "bench/result/range.h"
#include "common/text.h"
#include "common/units.h"

namespace feedbench::bench::net {
namespace {

std::string CpuPerGigabyte(const Run& run) {
  if (!run.has_samples_per_second()) return kNotMeasured;
  const double samples = 1e9 * run.samples_per_second().median() / run.bytes_per_second().median();
  return fmt::format("{:.2f} + {:.2f}", run.trainer().cpu_seconds_per_sample().median() * samples,
                     run.server().cpu_seconds_per_sample().median() * samples);
}

std::string Tail(bool measured, const Latency& latency) {
  return measured ? FormatSeconds(latency.p50()) + ", " + FormatSeconds(latency.p99())
                  : kNotMeasured;
}

std::string BusiestCore(const HostLoad& host) {
  return host.has_busiest_core() ? Percent(host.busiest_core()) : kNotMeasured;
}

std::string Retransmits(const HostLoad& host) {
  return host.has_retransmits() ? FormatCount(host.retransmits()) : kNotMeasured;
}

// "TRAINER, SERVER"
std::string EachHost(const Run& run, std::string (*figure)(const HostLoad&)) {
  std::vector<std::string> figures;
  for (const HostLoad& host : run.transport().hosts()) figures.push_back(figure(host));
  return figures.empty() ? kNotMeasured : Join(figures, ", ");
}

std::string Gigabytes(const Run& run) { return Spread(run.bytes_per_second(), 1e-9); }

std::string MessageTail(const Run& run) {
  return Tail(run.transport().has_message_seconds(), run.transport().message_seconds());
}

Table SideBySide(const Result& result) {
  return ColumnForEach(
      result.runs(),
      {{"", &Run::name},
       {"GB/s", Gigabytes},
       {"message p50, p99", MessageTail},
       {"batch p50, p99",
        [](const Run& run) {
          return run.stages().empty() ? kNotMeasured : Tail(true, run.stages(0).latency_seconds());
        }},
       {"connections, prefetch",
        [](const Run& run) { return fmt::format("{}, {}", run.connections(), run.prefetch()); }},
       {"CPU-s/GB, trainer + server", CpuPerGigabyte},
       {"busiest core, each host", [](const Run& run) { return EachHost(run, BusiestCore); }},
       {"retransmits, each host", [](const Run& run) { return EachHost(run, Retransmits); }},
       {"limit", [](const Run& run) {
          return run.transport().has_limit() ? run.transport().limit() : kNotMeasured;
        }}});
}

// A row for each run, and a column for each setting that is swept.
Table SweepTable(const Result& result) {
  std::vector<std::string> keys;
  std::vector<Row> rows = {{""}};
  for (const std::string_view setting : Split(result.runs(0).name(), ' ')) {
    if (setting.find('=') == std::string_view::npos) continue;
    rows[0].emplace_back(setting.substr(0, setting.find_first_of("_=")));
    keys.emplace_back(setting.substr(0, setting.find('=') + 1));
  }
  rows[0].insert(rows[0].end(), {"GB/s", "message p50, p99", "CPU-s/GB", "limit"});
  for (const Run& run : result.runs()) {
    const Transport& transport = run.transport();
    Row& row = rows.emplace_back(Row{transport.name()});
    const std::vector<std::string_view> settings = Split(run.name(), ' ');
    for (const std::string& key : keys) {
      const auto found = std::ranges::find_if(
          settings, [&](std::string_view setting) { return setting.starts_with(key); });
      row.emplace_back(found != settings.end() ? found->substr(key.size()) : "");
    }
    row.insert(row.end(), {Gigabytes(run), MessageTail(run),
                           transport.has_cpu_seconds_per_gigabyte()
                               ? fmt::format("{:.2f}", transport.cpu_seconds_per_gigabyte())
                               : kNotMeasured,
                           std::string(Split(transport.limit(), '-').front())});
  }
  return {rows};
}

Table HostTable(const Result& result) {
  const auto bytes = [](double value, const char* unit = "") {
    return value > 0 ? FormatBytes(value) + unit : kNotMeasured;
  };
  const auto text = [](const std::string& value) {
    return value.empty() ? kNotMeasured : Printable(value);
  };
  const Run* best = result.scenario().runs().sweep().empty() ? nullptr : BestGrpc(result);
  std::vector<Row> rows = {
      {"host", "interface", "speed", "MTU", "congestion", "TCP send, receive"}};
  if (best != nullptr) rows[0].insert(rows[0].end(), {"core", "retransmits"});
  for (int i = 0; i < result.hosts_size(); ++i) {
    const Network& network = result.hosts(i).network();
    Row& row = rows.emplace_back(
        Row{result.hosts(i).role(), text(network.interface()),
            bytes(network.speed_bytes_per_second(), "/s"),
            network.has_mtu_bytes() ? FormatCount(network.mtu_bytes()) : kNotMeasured,
            text(network.congestion_control()),
            bytes(network.send_buffer_bytes()) + ", " + bytes(network.receive_buffer_bytes())});
    if (best == nullptr || i >= best->transport().hosts_size()) continue;
    row.insert(row.end(),
               {BusiestCore(best->transport().hosts(i)), Retransmits(best->transport().hosts(i))});
  }
  return {rows};
}

}  // namespace

Document Present(const Result& result) {
  const auto size = [](const Run& run) { return run.transport().batch_bytes(); };
  const uint32_t bytes = size(result.runs(0));
  const bool one_size = std::ranges::count(result.runs(), bytes, size) == result.runs_size();
  Document document = ResultDocument(
      result, {one_size ? "blank batches of " + FormatBytes(bytes) : "blank batches"});
  const auto words = [](const Run& run) {
    const std::vector<std::string_view> parts = Split(run.name(), ' ');
    return std::vector<std::string>(parts.begin(), parts.end());
  };
  const auto latency = [](const Run& run) {
    return RangeOf(run.transport().message_seconds().p99());
  };
  document.sections = {
      GridCharts(result, words, "Bytes a second", &Run::bytes_per_second, FormatBytes),
      GridCharts(result, words, "Latency, p99", latency, FormatSeconds)};
  document.Add("Figures",
               result.scenario().runs().sweep().empty() ? SideBySide(result) : SweepTable(result));
  document.Add("Hosts", HostTable(result));
  AddClusterTables(result, document);
  return document;
}

}  // namespace feedbench::bench::net
