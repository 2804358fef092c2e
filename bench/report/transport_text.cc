#include "bench/report/transport_text.h"

#include <algorithm>

#include <fmt/core.h>

#include "bench/analysis/transport.h"
#include "bench/report/layout.h"
#include "common/text.h"
#include "common/units.h"

namespace feedbench {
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

std::string SideBySide(const Result& result) {
  Columns table(result);
  table.Add("GB/s", [](const Run& run) { return Spread(run.bytes_per_second(), 1e-9); });
  table.Add("message p50, p99", [](const Run& run) {
    return Tail(run.transport().has_message_seconds(), run.transport().message_seconds());
  });
  table.Add("batch p50, p99", [](const Run& run) {
    return run.stages().empty() ? kNotMeasured : Tail(true, run.stages(0).latency_seconds());
  });
  table.Add("connections, prefetch", [](const Run& run) {
    return fmt::format("{}, {}", run.connections(), run.prefetch());
  });
  table.Add("CPU-s/GB, trainer + server", CpuPerGigabyte);
  table.Add("busiest core, each host", [](const Run& run) { return EachHost(run, BusiestCore); });
  table.Add("retransmits, each host", [](const Run& run) { return EachHost(run, Retransmits); });
  table.Add("limit", [](const Run& run) {
    return run.transport().has_limit() ? run.transport().limit() : kNotMeasured;
  });
  return table.Text() + "\n";
}

// A row for each run, and a column for each setting that is swept.
std::string SweepText(const Result& result) {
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
    row.insert(row.end(), {Spread(run.bytes_per_second(), 1e-9),
                           Tail(transport.has_message_seconds(), transport.message_seconds()),
                           transport.has_cpu_seconds_per_gigabyte()
                               ? fmt::format("{:.2f}", transport.cpu_seconds_per_gigabyte())
                               : kNotMeasured,
                           std::string(Split(transport.limit(), '-').front())});
  }
  return Block(rows);
}

std::string Hosts(const Result& result) {
  const auto bytes = [](double value, const char* unit = "") {
    return value > 0 ? FormatBytes(value) + unit : kNotMeasured;
  };
  const auto text = [](const std::string& value) {
    return value.empty() ? kNotMeasured : Printable(value);
  };
  const Run* best = result.scenario().sweep().empty() ? nullptr : BestGrpc(result);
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
  return Block(rows);
}

}  // namespace

std::string RenderTransports(const Result& result) {
  return (result.scenario().sweep().empty() ? SideBySide(result) : SweepText(result)) +
         Hosts(result);
}

}  // namespace feedbench
