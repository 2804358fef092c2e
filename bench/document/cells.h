// Figures as the cells of a table.

#pragma once

#include <string>

#include "protos/range.pb.h"

namespace feedbench::bench {

inline constexpr const char* kNotMeasured = "-";

std::string Percent(double share);
std::string SignedPercent(double share);

std::string Seconds(bool measured, double seconds);

// "MEDIAN (LOW–HIGH)", each times `scale`.
std::string Spread(const Range& range, double scale = 1);

// `share` from 0 to 1 as up to ten characters, in eighths of one.
std::string TextBar(double share);

}  // namespace feedbench::bench
