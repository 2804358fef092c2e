#include "bench/presentation/grid_charts.h"

#include <algorithm>
#include <map>

#include "bench/document/table.h"
#include "bench/presentation/runs.h"
#include "common/text.h"
#include "common/units.h"

namespace feedbench::bench {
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

size_t PlaceIn(Row& names, const std::string& name) {
  if (std::ranges::count(names, name) == 0) names.push_back(name);
  return std::ranges::find(names, name) - names.begin();
}

// The setting with the most values goes across.
Grid GridOf(const Result& result, const Coordinates& coordinates) {
  std::map<std::string, Row> values;
  Grid grid;
  for (const Run& run : result.runs()) {
    for (const std::string& setting : coordinates(run)) {
      const size_t equals = setting.find('=');
      if (equals == std::string::npos) continue;
      const std::string key = setting.substr(0, equals);
      PlaceIn(values[key], setting.substr(equals + 1));
      if (values[key].size() > values[grid.across].size()) grid.across = key;
    }
  }
  grid.columns = values[grid.across];
  for (const Run& run : result.runs()) {
    std::vector<std::string> rest = coordinates(run);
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

}  // namespace

Section GridCharts(const Result& result, const Coordinates& coordinates, const std::string& title,
                   const std::function<Range(const Run&)>& figure, Formatter format) {
  Grid grid = GridOf(result, coordinates);
  if (grid.columns.size() < 2) return {title, {{"By run", RunBars(result, figure, format)}}};
  LineChart lines{{grid.across, FormatNumber}, {"", format}};
  for (const std::string& column : grid.columns)
    lines.x.ticks.emplace_back(lines.x.ticks.size(), column);
  for (const std::string& row : grid.rows)
    lines.curves.push_back({row, lines.curves.size() % kColours});
  HeatMap map{
      format, grid.columns, grid.rows,
      std::vector(grid.rows.size(), std::vector<std::optional<double>>(grid.columns.size()))};
  for (const Cell& cell : grid.cells) {
    const double value = figure(*cell.run).median();
    if (!(value > 0)) continue;
    const size_t row = PlaceIn(grid.rows, cell.row);
    const size_t column = PlaceIn(grid.columns, cell.column);
    lines.curves[row].points.emplace_back(column, value);
    map.values[row][column] = value;
  }
  Section section{title};
  if (grid.rows.size() <= kColours)
    section.plots.push_back({"By " + grid.across, std::move(lines)});
  if (grid.rows.size() > 1) section.plots.push_back({"As a table", std::move(map)});
  return section;
}

}  // namespace feedbench::bench
