// Tables and charts as HTML. Each is empty if there is nothing to show.

#pragma once

#include <string>
#include <string_view>

#include "bench/document/plot.h"
#include "bench/document/table.h"

namespace feedbench::bench {

std::string Html(std::string_view text);
std::string Html(const Table& table);
std::string Html(const BarChart& chart);
std::string Html(LineChart chart);
std::string Html(const HeatMap& map);
std::string Html(const Timeline& timeline);

}  // namespace feedbench::bench
