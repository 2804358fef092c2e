#include "bench/commands/stress/stress.h"
#include "bench/document/cells.h"
#include "bench/document/document.h"
#include "bench/document/plot.h"
#include "bench/document/table.h"
#include "bench/presentation/cluster_tables.h"
#include "bench/presentation/grid_charts.h"
#include "bench/presentation/result_document.h"
#include "bench/presentation/runs.h"
#include "bench/result/range.h"
#include "bench/result/run.h"
#include "common/units.h"

namespace feedbench::bench::stress {
namespace {

std::string Arrivals(const Scenario& scenario) {
  const std::string pace =
      scenario.stress().has_arrival_rate()
          ? fmt::format("{} batches/s a client", FormatNumber(scenario.stress().arrival_rate()))
          : "closed loop";
  return fmt::format("{}, prefetch {}{}", pace, scenario.pipeline().prefetch(),
                     scenario.runs().has_epochs() ? ", clients as ranks, start-up included" : "");
}

Table ClientTable(const Result& result) {
  Table table{{{"clients", "samples/s", "MB/s", "p50", "p99", "longest", "slowest", "errors",
                "memory", "threads"}}};
  for (const Run& run : result.runs()) {
    const StressPoint& point = run.stress();
    const Latency& latency = point.latency_seconds();
    const bool timed = point.has_latency_seconds();
    table.rows.push_back(
        {std::to_string(point.clients()), RateCell(run), FormatNumber(ByteRate(run) * 1e-6),
         Seconds(timed, latency.p50()), Seconds(timed, latency.p99()),
         Seconds(timed, latency.max()),
         point.errors() < point.clients() ? fmt::format("{:.2f}", point.slowest_share().median())
                                          : kNotMeasured,
         std::to_string(point.errors()),
         point.has_resident_bytes() ? FormatBytes(point.resident_bytes()) : kNotMeasured,
         point.has_server_threads() ? FormatCount(point.server_threads()) : kNotMeasured,
         point.knee() ? "knee" : ""});
  }
  return table;
}

Section SoakCharts(const Drift& drift) {
  LineChart::Curve rate{"all clients"};
  LineChart::Curve memory{"servers"};
  for (const Drift::Point& point : drift.points()) {
    rate.points.emplace_back(point.seconds(), point.samples_per_second());
    if (point.has_resident_bytes())
      memory.points.emplace_back(point.seconds(), point.resident_bytes());
  }
  const LineChart::Axis time{"seconds", FormatNumber};
  return {"Over time",
          {{"Rate", LineChart{time, {"samples/s", FormatNumber}, {rate}}},
           {"Memory", LineChart{time, {"resident", FormatBytes}, {memory}}}}};
}

}  // namespace

Document Present(const Result& result) {
  std::vector<std::string> facts = LoadingFacts(result);
  // In place of the device.
  facts.back() = Arrivals(result.scenario());
  Document document = ResultDocument(result, facts);
  const auto clients = [](const Run& run) -> std::vector<std::string> {
    return {"all clients", fmt::format("clients={}", run.stress().clients())};
  };
  const auto latency = [](const Run& run) { return RangeOf(run.stress().latency_seconds().p99()); };
  document.sections = {
      GridCharts(result, clients, "Samples a second", &Run::samples_per_second, FormatNumber),
      GridCharts(result, clients, "Latency, p99", latency, FormatSeconds),
      SoakCharts(result.runs(0).stress().drift())};
  document.Add("Figures", ClientTable(result));
  AddClusterTables(result, document);
  return document;
}

}  // namespace feedbench::bench::stress
