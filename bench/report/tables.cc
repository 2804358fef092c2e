#include "bench/report/tables.h"

#include <algorithm>

#include "bench/analysis/bottleneck.h"
#include "bench/analysis/figures.h"
#include "bench/analysis/range.h"
#include "bench/report/validation_text.h"
#include "common/text.h"
#include "common/units.h"

namespace feedbench {
namespace {

constexpr int kShownCeilings = 4;

// A prediction has a range, but no repeats.
std::string EstimateCell(const Range& range, double scale = 1,
                         std::string (*format)(double) = FormatNumber) {
  if (range.high() == 0) return kNotMeasured;
  const std::string low = format(range.low() * scale);
  const std::string high = format(range.high() * scale);
  return format(range.median() * scale) + (low == high ? "" : fmt::format(" ({}–{})", low, high));
}

std::string Signed(double share) { return fmt::format("{:+.1f}%", 100 * share); }

std::string LimitCell(const Run& run) {
  if (run.transport().has_limit()) return run.transport().limit();
  if (run.stress().knee()) return "the knee";
  if (run.point().saturates()) return "saturates";
  if (!run.has_bottleneck()) return run.has_failure() ? "failed" : kNotMeasured;
  const Prediction& prediction = run.prediction();
  const bool wrong = prediction.has_error() && prediction.measured_bottleneck() != run.bottleneck();
  const Stage* stage = FindStage(run, run.bottleneck());
  const bool emulated = (stage != nullptr && stage->emulated()) ||
                        (!prediction.ceilings().empty() && prediction.ceilings(0).emulated());
  return fmt::format("{}{}{}", run.bottleneck(), emulated ? " (emulated)" : "",
                     wrong ? ", but measured " + prediction.measured_bottleneck() : "");
}

struct RunColumn {
  const char* heading;
  std::string (*cell)(const Run&);
};

std::vector<RunColumn> PredictedColumns(bool scored) {
  if (!scored) {
    return {{"predicted samples/s",
             [](const Run& run) { return EstimateCell(run.samples_per_second()); }},
            {"utilisation, %",
             [](const Run& run) { return EstimateCell(run.accelerator_utilization(), 100); }},
            {"limit", LimitCell}};
  }
  return {{"predicted",
           [](const Run& run) {
             return FormatNumber(SampleRate(run) *
                                 (run.prediction().has_drift() ? run.prediction().drift() : 1));
           }},
          {"measured",
           [](const Run& run) {
             return FormatNumber(run.prediction().measured_samples_per_second().median());
           }},
          {"error",
           [](const Run& run) {
             return run.prediction().has_error() ? Signed(run.prediction().error()) : kNotMeasured;
           }},
          {"limit", LimitCell}};
}

std::vector<RunColumn> MeasuredColumns(const Result& result) {
  const bool of_bytes = ShowsBytes(result);
  return {
      of_bytes
          ? RunColumn{"MB/s", [](const Run& run) { return Spread(run.bytes_per_second(), 1e-6); }}
          : RunColumn{"samples/s", [](const Run& run) { return Spread(run.samples_per_second()); }},
      {"utilisation, %", [](const Run& run) { return Spread(run.accelerator_utilization(), 100); }},
      {of_bytes || result.command() == "stress" ? "latency p99" : "stall p99",
       [](const Run& run) { return Seconds(TailLatency(run) > 0, TailLatency(run)); }},
      {"CPU/sample", [](const Run& run) { return Seconds(CpuSeconds(run) > 0, CpuSeconds(run)); }},
      {"limit", LimitCell}};
}

std::string RunLabel(const Run& run, const Result& result) {
  if (result.command() != "tune") return run.name();
  const std::string sized =
      fmt::format("workers={} {}prefetch={}", DecodeThreads(run),
                  run.has_connections() ? fmt::format("connections={} ", run.connections()) : "",
                  run.prefetch());
  const std::vector<std::string> settings(run.settings().begin(), run.settings().end());
  return fmt::format("{}: {}", run.name(), settings.empty() ? sized : Join(settings, " "));
}

}  // namespace

double TailLatency(const Run& run) {
  return run.has_stress()                           ? run.stress().latency_seconds().p99()
         : run.has_transport()                      ? run.transport().message_seconds().p99()
         : run.has_point() && !run.stages().empty() ? run.stages(0).latency_seconds().p99()
                                                    : run.stall_seconds().p99();
}

std::vector<Row> RunRows(const Result& result) {
  if (result.has_validation()) return DrawRows(result.validation());
  const bool scored = std::ranges::any_of(
      result.runs(), [](const Run& run) { return run.prediction().has_error(); });
  std::vector<Row> rows = {{"run"}};
  for (const Run& run : result.runs()) rows.push_back({Printable(RunLabel(run, result))});
  for (const RunColumn& column :
       result.predicted() ? PredictedColumns(scored) : MeasuredColumns(result)) {
    AddColumn(result, column.heading, column.cell, rows);
  }
  return rows;
}

std::vector<Row> SizingRows(const Sizing& sizing) {
  std::vector<Row> rows;
  const auto add = [&](const char* name, const std::function<std::string(const Choice&)>& cell) {
    if (std::ranges::count(sizing.choices(), kNotMeasured, cell) == sizing.choices_size()) return;
    Row& row = rows.emplace_back(Row{name});
    for (const Choice& choice : sizing.choices()) row.push_back(cell(choice));
  };
  const auto number = [](bool known, double value) {
    return known ? FormatNumber(value) : kNotMeasured;
  };
  add("predicted",
      [&](const Choice& c) { return c.name() + (c.name() == sizing.best() ? " *" : ""); });
  add("utilisation", [](const Choice& c) { return Percent(c.utilization()); });
  add("loading cores", [](const Choice& c) { return EstimateCell(c.cores()); });
  add("loader nodes",
      [](const Choice& c) { return EstimateCell(c.loader_nodes(), 1, FormatCount); });
  add("cores/GPU node", [&](const Choice& c) {
    return FormatNumber(c.has_loader_nodes()
                            ? c.gpu_node_cores()
                            : c.cores().median() / std::max(sizing.gpu_nodes(), 1U));
  });
  add("Gbit/s in all", [](const Choice& c) { return EstimateCell(c.bytes_per_second(), 8e-9); });
  add("requests, k/s", [](const Choice& c) { return EstimateCell(c.requests_per_second(), 1e-3); });
  add("prefetch", [](const Choice& c) { return EstimateCell(c.prefetch(), 1, FormatCount); });
  add("limited by", [](const Choice& c) {
    return c.binds().empty() ? "nothing" : c.binds().substr(c.binds().starts_with("the ") ? 4 : 0);
  });
  add("cost/hour",
      [&](const Choice& c) { return number(c.has_cost_per_hour(), c.cost_per_hour()); });
  add("cost/million",
      [&](const Choice& c) { return number(c.has_cost_per_hour(), c.cost_per_million_samples()); });
  return rows;
}

std::vector<Row> CeilingRows(const Result& result) {
  std::vector<Row> rows = {{"predicted ceiling", "samples/s", ""}};
  for (const Run& run : result.runs()) {
    for (int i = 0; i < std::min(run.prediction().ceilings_size(), kShownCeilings); ++i) {
      const Ceiling& ceiling = run.prediction().ceilings(i);
      rows.push_back({fmt::format("{} {}{}", run.name(), ceiling.name(),
                                  ceiling.emulated() ? " (emulated)" : ""),
                      FormatNumber(ceiling.samples_per_second()), ceiling.cause()});
    }
  }
  return rows;
}

std::vector<Row> ChangeRows(const Diff& diff) {
  std::vector<Row> rows = {
      {"figure", diff.baselines() > 1 ? fmt::format("mean of {}", diff.baselines()) : "before",
       "after", "change", "95% interval"}};
  std::string run;
  for (const Diff::Change& change : diff.changes()) {
    if (std::exchange(run, change.run()) != change.run()) rows.push_back({Printable(run)});
    rows.push_back(
        {"  " + change.figure(), FormatFigure(change.figure(), change.before()),
         FormatFigure(change.figure(), change.after()), Signed(change.change()),
         change.has_low() ? Signed(change.low()) + " to " + Signed(change.high()) : kNotMeasured});
  }
  return rows;
}

std::vector<Row> DifferenceRows(const Diff& diff) {
  std::vector<Row> rows = {{"what differs", "", ""}};
  const auto shown = [](const std::string& key, const std::string& value) -> std::string {
    const auto* field = Scenario::descriptor()->FindFieldByName(key);
    if (value.empty())
      return field != nullptr && field->type() == field->TYPE_BOOL ? "false" : "(none)";
    const bool time = Scenario::descriptor()->FindFieldByName(key + "_seconds") != nullptr;
    return Printable(value) + (time ? " s" : "");
  };
  for (const auto* differences : {&diff.settings(), &diff.machines()}) {
    for (const Diff::Difference& difference : *differences) {
      rows.push_back(
          {difference.name(), "was " + shown(difference.name(), difference.before()), ""});
      rows.push_back({"", "now " + shown(difference.name(), difference.after()), ""});
    }
  }
  return rows;
}

std::vector<std::string> Caveats(const Result& result) {
  std::vector<std::string> caveats;
  const auto note = [&](std::string_view label, const std::string& text) {
    const std::string caveat = fmt::format("{}: {}", label, Printable(text));
    if (std::ranges::count(caveats, caveat) == 0) caveats.push_back(caveat);
  };
  const auto add = [&](std::string_view label,
                       const google::protobuf::RepeatedPtrField<std::string>& texts) {
    for (const std::string& text : texts) note(label, text);
  };
  add("extrapolated", result.sizing().extrapolations());
  for (const Run& run : result.runs()) {
    if (result.command() == "plan" && !result.has_sizing())
      add("extrapolated", run.prediction().extrapolations());
    if (run.has_failure()) note("failed", run.name() + ": " + run.failure());
    const PeerReport& peer = run.peer();
    if (peer.has_unsupported()) note("not measured", peer.loader() + " " + peer.unsupported());
    if (peer.has_cheaper() && run.has_samples_per_second())
      note("cheaper", peer.loader() + " " + peer.cheaper());
  }
  for (const std::string& miss : ValidationMisses(result)) note("missed", miss);
  add("assumed", result.assumptions());
  return caveats;
}

}  // namespace feedbench
