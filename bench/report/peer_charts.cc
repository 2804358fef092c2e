#include "bench/analysis/peers.h"
#include "bench/analysis/range.h"
#include "bench/report/charts.h"
#include "bench/report/html.h"
#include "bench/report/peer_text.h"
#include "common/units.h"

namespace feedbench {
namespace {

// The best first, unless the runs are the points of a sweep.
std::string LoaderBars(const Result& result, const std::function<Range(const Run&)>& figure,
                       Formatter format, bool more_is_better) {
  std::vector<BarRow> bars;
  for (const Run& run : result.runs()) {
    const Range range = figure(run);
    const bool ours = !run.has_peer() || run.peer().loader() == kPythonClient;
    if (range.median() > 0) {
      bars.push_back({run.name(), range.median(), range.low(), range.high(), ours ? 0U : 1U,
                      DoesOtherWork(run) ? "*" : ""});
    }
  }
  if (result.scenario().sweep().empty()) {
    std::ranges::stable_sort(
        bars, {}, [&](const BarRow& bar) { return more_is_better ? -bar.value : bar.value; });
  }
  return BarChart(bars, format);
}

}  // namespace

std::string PeerCharts(const Result& result) {
  const auto costs = [&](double (*figure)(const Run&), Formatter format) {
    return LoaderBars(
        result,
        [figure](const Run& run) {
          Range range;
          // Much of our Python client's cost is in its servers, which are not counted.
          if (run.peer().loader() != kPythonClient) range.set_median(figure(run));
          return range;
        },
        format, false);
  };
  const auto start = [](const Run& run) { return run.setup_seconds() + run.first_batch_seconds(); };
  const bool marked = std::ranges::any_of(result.runs(), DoesOtherWork);
  return Section("Loaders side by side",
                 Cards(Card("Samples a second",
                            LoaderBars(result, &Run::samples_per_second, FormatNumber, true),
                            marked ? kOtherWorkNote : "") +
                       Card("CPU time for a sample, in all processes",
                            costs(CpuSeconds, FormatSeconds)) +
                       Card("Set-up and the first batch", costs(start, FormatSeconds)) +
                       Card("Peak memory, in all processes", costs(PeakBytes, FormatBytes)))) +
         Section("Figures", HtmlTable(PeerRows(result))) +
         Section("Versions", HtmlTable(VersionRows(result)));
}

}  // namespace feedbench
