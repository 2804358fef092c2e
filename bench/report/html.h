// The parts that a page is made of. Each escapes the text that it is given, and none needs a
// script.

#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "bench/report/layout.h"

namespace feedbench {

// That page.css has.
inline constexpr size_t kColours = 7;

using Formatter = std::string (*)(double);

std::string HtmlText(std::string_view text);

// Keeps its line breaks.
std::string HtmlLines(std::string_view text);

// These take HTML as their `body`, and are empty if that is.
std::string Section(std::string_view title, const std::string& body);
std::string Card(std::string_view title, const std::string& body, std::string_view note = "");
std::string Cards(const std::string& cards);

std::string HtmlTable(const std::vector<Row>& rows);

struct BarRow {
  std::string label;
  double value = 0;
  // Of a whisker, if they differ.
  double low = 0;
  double high = 0;
  // A series' number, or a stage's place.
  size_t colour = 0;
  // Stands after the value.
  std::string remark;
};

// Each is labelled with its value, so that its colour only repeats what is written. They end at the
// largest value, or at `end`.
std::string BarChart(const std::vector<BarRow>& bars, Formatter format, bool logarithmic = false,
                     double end = 0);

struct HeatMap {
  Row columns;
  Row rows;
  // By row. Empty where there is nothing.
  std::vector<std::vector<std::optional<double>>> values;
};
std::string HeatTable(const HeatMap& map, Formatter format);

}  // namespace feedbench
