// Figures of a stored result that are "NaN" or "Infinity".

#pragma once

#include <string_view>

#include "protos/result.pb.h"

namespace feedbench::bench {

inline constexpr std::string_view kNotANumberWarning = "not_a_number";

// Makes them figures that were not measured, and adds a warning that names the first. A model's
// losses stay, because those do overflow.
void DropNonFiniteFigures(Result& result);

}  // namespace feedbench::bench
