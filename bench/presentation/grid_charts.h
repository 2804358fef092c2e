#pragma once

#include <functional>
#include <string>
#include <vector>

#include "bench/document/document.h"
#include "bench/document/plot.h"
#include "protos/result.pb.h"

namespace feedbench::bench {

// A run's place among the others: KEY=VALUE for each setting that is varied, and any other words
// that set it apart.
using Coordinates = std::function<std::vector<std::string>(const Run&)>;

// Curves and a heat map of a figure, against the setting with the most values. If none has two,
// bars.
Section GridCharts(const Result& result, const Coordinates& coordinates, const std::string& title,
                   const std::function<Range(const Run&)>& figure, Formatter format);

}  // namespace feedbench::bench
