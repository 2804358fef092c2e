#include <algorithm>
#include <map>

#include "bench/analysis/range.h"
#include "bench/report/charts.h"
#include "bench/report/line_chart.h"
#include "bench/report/tables.h"
#include "common/text.h"
#include "common/units.h"

namespace feedbench {
namespace {

// A run's place: its value of the setting that goes across, and all else that sets it apart.
struct Cell {
  const Run* run;
  std::string row;
  std::string column;
};

struct Grid {
  std::string across;
  Row rows;
  Row columns;
  std::vector<Cell> cells;
};

std::vector<std::string> SettingsIn(const Run& run) {
  if (run.has_point())
    return {"reads of " + FormatBytes(run.point().read_bytes()),
            fmt::format("reads in flight={}", run.point().concurrency())};
  if (run.has_stress()) return {"all clients", fmt::format("clients={}", run.stress().clients())};
  std::vector<std::string> words(run.settings().begin(), run.settings().end());
  if (run.has_transport()) {
    for (const std::string_view word : Split(run.name(), ' ')) words.emplace_back(word);
  } else if (!run.has_failure()) {
    words.emplace(words.begin(), Split(run.name(), ' ').front());
  }
  return words;
}

size_t PlaceIn(Row& names, const std::string& name) {
  if (std::ranges::count(names, name) == 0) names.push_back(name);
  return std::ranges::find(names, name) - names.begin();
}

// The setting with the most values goes across.
Grid GridOf(const Result& result) {
  std::map<std::string, Row> values;
  Grid grid;
  for (const Run& run : result.runs()) {
    for (const std::string& setting : SettingsIn(run)) {
      const size_t equals = setting.find('=');
      if (equals == std::string::npos) continue;
      const std::string key = setting.substr(0, equals);
      PlaceIn(values[key], setting.substr(equals + 1));
      if (values[key].size() > values[grid.across].size()) grid.across = key;
    }
  }
  grid.columns = values[grid.across];
  for (const Run& run : result.runs()) {
    std::vector<std::string> rest = SettingsIn(run);
    const auto across = std::ranges::find_if(
        rest, [&](const std::string& setting) { return setting.starts_with(grid.across + "="); });
    if (!run.has_samples_per_second()) continue;
    // A run that the setting makes no difference to stands in every column.
    const Row columns =
        across == rest.end() ? grid.columns : Row{across->substr(grid.across.size() + 1)};
    if (across != rest.end()) rest.erase(across);
    PlaceIn(grid.rows, Join(rest, " "));
    for (const std::string& column : columns) grid.cells.push_back({&run, Join(rest, " "), column});
  }
  return grid;
}

std::string DrawGrid(Grid grid, const std::string& title,
                     const std::function<double(const Run&)>& figure, Formatter format,
                     Formatter tick) {
  ChartAxis x{grid.across, FormatNumber};
  for (const std::string& column : grid.columns) x.ticks.emplace_back(x.ticks.size(), column);
  std::vector<Curve> curves;
  for (const std::string& row : grid.rows) curves.push_back({row, curves.size() % kColours});
  HeatMap map{
      grid.columns, grid.rows,
      std::vector(grid.rows.size(), std::vector<std::optional<double>>(grid.columns.size()))};
  for (const Cell& cell : grid.cells) {
    const double value = figure(*cell.run);
    if (!(value > 0)) continue;
    const size_t row = PlaceIn(grid.rows, cell.row);
    const size_t column = PlaceIn(grid.columns, cell.column);
    curves[row].points.emplace_back(column, value);
    map.values[row][column] = value;
  }
  return Cards((curves.size() <= kColours ? Card(title, LineChart(curves, x, {title, tick})) : "") +
               (grid.rows.size() > 1
                    ? Card(fmt::format("{}, by {}", title, grid.across), HeatTable(map, format))
                    : ""));
}

std::string Soak(const Drift& drift) {
  Curve rate{"all clients"};
  Curve memory{"servers"};
  for (const Drift::Point& point : drift.points()) {
    rate.points.emplace_back(point.seconds(), point.samples_per_second());
    if (point.has_resident_bytes())
      memory.points.emplace_back(point.seconds(), point.resident_bytes());
  }
  const ChartAxis time{"seconds", FormatTick<FormatNumber>};
  return Cards(Card("Rate", LineChart({rate}, time, {"samples/s", FormatTick<FormatNumber>})) +
               Card("Memory", LineChart({memory}, time, {"resident", FormatTick<FormatBytes>})));
}

}  // namespace

std::string GridCharts(const Result& result) {
  const Grid grid = GridOf(result);
  if (grid.columns.size() < 2)
    return Section("Rate", Cards(RateBars(result))) +
           Section("Over time", Soak(result.runs(0).stress().drift()));
  const bool of_bytes = ShowsBytes(result);
  return Section("Rate", of_bytes ? DrawGrid(grid, "Bytes a second", ByteRate, FormatBytes,
                                             FormatTick<FormatBytes>)
                                  : DrawGrid(grid, "Samples a second", SampleRate, FormatNumber,
                                             FormatTick<FormatNumber>)) +
         Section("Utilisation",
                 DrawGrid(
                     grid, "Utilisation",
                     [](const Run& run) { return run.accelerator_utilization().median(); }, Percent,
                     Percent)) +
         Section("Latency",
                 DrawGrid(grid, result.command() == "sweep" ? "Stall, p99" : "Latency, p99",
                          TailLatency, FormatSeconds, FormatTick<FormatSeconds>));
}

}  // namespace feedbench
