// A run's figures by name, as CSV, --require and `compare` use them. Pure functions.

#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "common/status.h"
#include "protos/result.pb.h"

namespace feedbench {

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

// With the unit that its name gives, such as "41.2 ms".
std::string FormatFigure(std::string_view name, double value);

// A floor or a ceiling, such as "remote.stall_seconds.p99<50ms".
struct Requirement {
  // Refuses a figure that no run can have.
  static StatusOr<Requirement> Parse(std::string_view text);

  std::string text;
  // Empty means every run that has the figure.
  std::string run;
  std::string figure;
  bool floor = false;
  bool strict = false;
  double bound = 0;
};

// Falls short if one is missed, or if its figure was not measured.
Status CheckRequirements(const std::vector<Requirement>& requirements, const Result& result);

// One run of the repeats that `runs` each hold some of. Its ranges are over them all, and the rest
// is that of the one with the median rate.
Run PoolRepeats(std::vector<Run> runs);

}  // namespace feedbench
