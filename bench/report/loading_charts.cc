#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>

#include "bench/analysis/bottleneck.h"
#include "bench/analysis/range.h"
#include "bench/report/charts.h"
#include "bench/report/line_chart.h"
#include "bench/report/tables.h"
#include "bench/report/text.h"
#include "common/units.h"

namespace feedbench {
namespace {

// Each keeps its colour throughout a page.
size_t ColourOf(std::string_view stage) {
  constexpr std::array<std::string_view, 6> kStages = {"storage", "decode", "network",
                                                       "feed",    "step",   "stall"};
  return std::ranges::find(kStages, stage) - kStages.begin();
}

std::string StageLabel(const Stage& stage, const Result& result) {
  const bool on_device = stage.name() == "feed" || stage.name() == "step";
  return stage.name() + (stage.emulated() ? " (emulated)"
                         : on_device      ? " (" + result.scenario().device() + ")"
                                          : "");
}

std::string EachRun(const Result& result, std::string (*chart)(const Run&, const Result&),
                    std::string_view note = "") {
  std::string cards;
  for (const Run& run : result.runs()) cards += Card(run.name(), chart(run, result));
  return cards.empty() ? "" : fmt::format("<p class=note>{}</p>\n{}", HtmlText(note), Cards(cards));
}

std::string RangeBars(const Result& result, const std::function<Range(const Run&)>& figure,
                      Formatter format, double end = 0) {
  std::vector<BarRow> bars;
  for (size_t i = 0; const Run& run : result.runs()) {
    const Range range = figure(run);
    if (range.median() > 0)
      bars.push_back({run.name(), range.median(), range.low(), range.high(), i % kColours});
    ++i;
  }
  return BarChart(bars, format, false, end);
}

std::string StallBars(const Run& run, const Result& result) {
  if (!run.has_stalled()) return "";
  std::vector<BarRow> bars;
  const auto add = [&](const std::string& label, double share, size_t colour) {
    bars.push_back({.label = label, .value = share, .colour = colour});
  };
  for (const Stage& stage : run.stages()) {
    if (stage.has_stall_share())
      add(StageLabel(stage, result), stage.stall_share() * run.stalled(), ColourOf(stage.name()));
  }
  add("prefetch", run.prefetch_stall_share() * run.stalled(), ColourOf(""));
  add("harness", run.harness_stall_share() * run.stalled(), ColourOf(""));
  return BarChart(bars, Percent, false, 1);
}

std::string CeilingBars(const Run& run, const Result& result) {
  std::vector<BarRow> bars;
  const auto add = [&](const std::string& label, const Range& rate, const std::string& name) {
    if (rate.median() > 0)
      bars.push_back({label, rate.median(), rate.low(), rate.high(), ColourOf(name),
                      name == run.bottleneck() ? "limit" : ""});
  };
  for (const Stage& stage : run.stages())
    add(StageLabel(stage, result) + (stage.at_least() ? ", at least" : ""),
        stage.alone_samples_per_second(), stage.name());
  if (bars.empty()) return "";
  add("harness", run.harness_samples_per_second(), "harness");
  add("all together", run.samples_per_second(), "together");
  return BarChart(bars, FormatNumber, /*logarithmic=*/true);
}

Curve Distribution(const std::string& label, size_t colour, const Latency& latency,
                   const google::protobuf::RepeatedField<double>& quantiles) {
  // Shorter times are the clock's and the scheduler's.
  constexpr double kShortest = 1e-6;
  Curve curve{label, colour};
  if (latency.max() == 0) return curve;
  for (int i = 0; i < quantiles.size(); ++i)
    curve.points.emplace_back(quantiles[i], 1.0 * i / quantiles.size());
  if (quantiles.empty()) curve.points = {{latency.p50(), 0.5}, {latency.p90(), 0.9}};
  curve.points.insert(curve.points.end(), {{latency.p99(), 0.99}, {latency.max(), 1}});
  for (auto& [seconds, share] : curve.points) seconds = std::max(seconds, kShortest);
  return curve;
}

std::string Distributions(const Run& run, const Result& result) {
  std::vector<Curve> curves;
  for (const Stage& stage : run.stages()) {
    curves.push_back(Distribution(StageLabel(stage, result), ColourOf(stage.name()),
                                  stage.latency_seconds(), stage.latency_quantiles_seconds()));
  }
  curves.push_back(
      Distribution("stall", ColourOf("stall"), run.stall_seconds(), run.stall_quantiles_seconds()));
  return LineChart(curves, {"time for a batch", FormatTick<FormatSeconds>, true},
                   {"batches that took no longer", Percent});
}

// An interval holds a whole number of batches, so a few of them together say more.
Curve RateCurve(const Run& run, size_t colour, double batch) {
  constexpr double kSmoothBatches = 16;
  Curve curve{run.name(), colour};
  if (run.series().empty()) return curve;
  const Series& series = run.series(0);
  const int whole = series.samples_size() - 1;
  const double in_one = std::max(SampleRate(run) * series.interval_seconds() / batch, 0.01);
  const int span =
      std::clamp(static_cast<int>(std::ceil(kSmoothBatches / in_one)), 1, std::max(whole / 3, 1));
  for (int first = 0; first + span <= whole; ++first) {
    const double samples = std::accumulate(series.samples().begin() + first,
                                           series.samples().begin() + first + span, 0.0);
    curve.points.emplace_back((first + span) * series.interval_seconds(),
                              samples / span / series.interval_seconds());
  }
  return curve;
}

std::string OverTime(const Result& result) {
  std::vector<Curve> rates;
  std::vector<Curve> cores;
  std::vector<Curve> memory;
  for (const Run& run : result.runs()) {
    rates.push_back(
        RateCurve(run, rates.size() % kColours, std::max(result.scenario().batch_size(), 1U)));
    for (const bool server : {false, true}) {
      if (server && !run.has_server()) continue;
      Curve& busy = cores.emplace_back(
          Curve{run.name() + (server ? " server" : " trainer"), cores.size() % kColours});
      Curve& held = memory.emplace_back(busy);
      const auto cpu = server ? &Moment::server_cpu_seconds : &Moment::trainer_cpu_seconds;
      for (int i = 0; i < run.usage_size(); ++i) {
        const Moment& now = run.usage(i);
        held.points.emplace_back(
            now.seconds(), server ? now.server_resident_bytes() : now.trainer_resident_bytes());
        if (i > 0)
          busy.points.emplace_back(now.seconds(), ((now.*cpu)() - (run.usage(i - 1).*cpu)()) /
                                                      (now.seconds() - run.usage(i - 1).seconds()));
      }
    }
  }
  const ChartAxis time{"seconds of the first repeat, warm-up included", FormatTick<FormatNumber>};
  return Cards(Card("Rate", LineChart(rates, time, {"samples/s", FormatTick<FormatNumber>})) +
               Card("CPU", LineChart(cores, time, {"busy CPUs", FormatTick<FormatNumber>})) +
               Card("Memory", LineChart(memory, time, {"resident", FormatTick<FormatBytes>})));
}

// Reading runs far ahead, so the time shown begins shortly before the first batch was asked for.
std::string Timeline(const Run& run, const Result& /*result*/) {
  double start = INFINITY;
  double end = 0;
  for (const BatchTimeline& batch : run.timeline()) {
    for (const BatchTimeline::Span& span : batch.spans()) {
      if (span.name() != "storage") start = std::min(start, span.began_seconds());
      end = std::max(end, span.ended_seconds());
    }
  }
  if (!(end > start)) return "";
  std::string html = "<div class=timeline role=img aria-label=\"Each batch's stages in time\">\n";
  std::vector<std::string> names;
  for (const BatchTimeline& batch : run.timeline()) {
    html += "<div>";
    for (const BatchTimeline::Span& span : batch.spans()) {
      const double began = std::max(span.began_seconds(), start);
      if (span.ended_seconds() <= began) continue;
      if (std::ranges::count(names, span.name()) == 0) names.push_back(span.name());
      html += fmt::format(
          "<i class=\"c{0} p{0}\" style=\"left:{1:.2f}%;width:{2:.2f}%\" title=\"{3}, {4}\"></i>",
          ColourOf(span.name()), 100 * (began - start) / (end - start),
          100 * (span.ended_seconds() - began) / (end - start), HtmlText(span.name()),
          FormatSeconds(span.ended_seconds() - span.began_seconds()));
    }
    html += "</div>\n";
  }
  html += fmt::format("</div><div class=ends><span>0</span><span>{}</span></div><div class=legend>",
                      FormatSeconds(end - start));
  std::ranges::sort(names, {}, ColourOf);
  for (const std::string& name : names)
    html +=
        fmt::format("<span><i class=\"c{0} p{0}\"></i>{1}</span>", ColourOf(name), HtmlText(name));
  return html + "</div>\n";
}

std::string Figures(const Result& result) {
  std::string html = HtmlTable(OverviewRows(result));
  for (const Run& run : result.runs()) html += HtmlTable(StageRows(run, result.scenario()));
  return html;
}

}  // namespace

std::string RateBars(const Result& result) {
  const bool of_bytes = ShowsBytes(result);
  return Card(fmt::format("{}{}", result.predicted() ? "Predicted " : "",
                          of_bytes             ? "Bytes a second"
                          : result.predicted() ? "samples a second"
                                               : "Samples a second"),
              RangeBars(result, of_bytes ? &Run::bytes_per_second : &Run::samples_per_second,
                        of_bytes ? FormatBytes : FormatNumber));
}

std::string LoadingCharts(const Result& result) {
  const std::string sides =
      RateBars(result) +
      Card(result.scenario().has_model() ? "Utilisation" : "Utilisation of the emulated step",
           RangeBars(result, &Run::accelerator_utilization, Percent, 1)) +
      Card("The trainer's CPU time for a sample",
           RangeBars(
               result, [](const Run& run) { return run.trainer().cpu_seconds_per_sample(); },
               FormatSeconds));
  return Section(result.runs_size() > 1 ? "Local against remote" : "The run", Cards(sides)) +
         Section("Where the stall went",
                 EachRun(result, StallBars,
                         "The share of the measured time that the trainer waited for each.")) +
         Section("Stage ceilings",
                 EachRun(result, CeilingBars,
                         "Samples a second with each stage alone, on a logarithmic scale.")) +
         Section("Latency",
                 EachRun(result, Distributions,
                         "Each stage's own time for a batch, without its waiting in queues.")) +
         Section("Over time", OverTime(result)) +
         Section("Batch timeline", EachRun(result, Timeline,
                                           "A row for each of the first batches after warm-up. The "
                                           "thin line is the trainer's wait for it.")) +
         Section("Figures", Figures(result));
}

}  // namespace feedbench
