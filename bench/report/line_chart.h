#pragma once

#include <string>
#include <utility>
#include <vector>

#include "bench/report/html.h"

namespace feedbench {

struct Curve {
  std::string name;
  size_t colour = 0;
  // In the order of x.
  std::vector<std::pair<double, double>> points;
};

struct ChartAxis {
  std::string title;
  Formatter format;
  bool logarithmic = false;
  // If there are any, the only values on it, which are marked on each curve.
  std::vector<std::pair<double, std::string>> ticks;
};

// Without the zeros that a round number's digits end in.
std::string WithoutTrailingZeros(const std::string& text);
template <Formatter kFormat>
std::string FormatTick(double value) {
  return WithoutTrailingZeros(kFormat(value));
}

// An SVG drawing and its legend. Each curve has its own dashes as well as its own colour. Empty if
// there are no points.
std::string LineChart(std::vector<Curve> curves, const ChartAxis& x, const ChartAxis& y);

}  // namespace feedbench
