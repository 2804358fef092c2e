// A scenario that stands for several, because some settings have lists of values.

#pragma once

#include <string>
#include <vector>

#include "common/settings.h"
#include "common/status.h"
#include "protos/scenario.pb.h"

namespace feedbench {

// Applies assignments as ApplySettings does, except that a list for a setting that may be swept
// goes into the scenario's `sweep`.
Status ApplySweeping(std::string_view command, std::vector<Assignment> assignments,
                     Scenario& scenario);

struct SweepPoint {
  Scenario scenario;
  // Each is KEY=VALUE. None if nothing is swept.
  std::vector<std::string> settings;
};

// Every combination, with the last setting changing fastest.
StatusOr<std::vector<SweepPoint>> SweepPoints(std::string_view command, const Scenario& scenario);

// Each is KEY=VALUE.
std::vector<Assignment> AsAssignments(const std::vector<std::string>& settings);

}  // namespace feedbench
