// A run's figures by name, as CSV, --require and `compare` use them. Pure functions.

#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "protos/result.pb.h"

namespace feedbench::bench {

struct NamedFigure {
  // Field names joined by dots, with a stage's name in place of its place:
  // stages.decode.stall_share
  std::string name;
  // One of these two.
  std::optional<double> number;
  std::string text;
};

// All that it has, but for lists other than its stages.
std::vector<NamedFigure> FiguresOf(const Run& run);

enum class FigureUnit { kNone, kSeconds, kBytes, kRate, kShare };

// The unit that a figure's name gives.
FigureUnit UnitOf(std::string_view name);

// With that unit, such as "41.2 ms".
std::string FormatFigure(std::string_view name, double value);

// One run of those at `place` in results that each hold some of its repeats. Its ranges are over
// them all, and the rest is that of the one with the median rate, without its timeline and usage.
Run PoolRepeats(const std::vector<Result>& results, int place = 0);

}  // namespace feedbench::bench
