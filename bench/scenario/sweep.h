// A scenario that stands for several, because some settings have lists of values.

#pragma once

#include <string>
#include <vector>

#include "common/settings.h"
#include "common/status.h"
#include "protos/scenario.pb.h"

namespace feedbench::bench {

// Those of them whose values have no commas, so that a list of values can be written with commas.
Fields Listable(Fields fields);

// Applies assignments as ApplySettings does, except that several values for one of `lists` go into
// the scenario's `sweep`.
Status ApplyWithLists(std::vector<Assignment> assignments, const Fields& lists, Scenario& scenario);

struct SweepPoint {
  Scenario scenario;
  // Each is KEY=VALUE. None if nothing is swept.
  std::vector<std::string> settings;
};

// Every combination, with the last setting changing fastest. Only the `allowed` may be swept.
StatusOr<std::vector<SweepPoint>> SweepPoints(const Scenario& scenario, Fields allowed);

// Each is KEY=VALUE.
std::vector<Assignment> AsAssignments(const std::vector<std::string>& settings);

}  // namespace feedbench::bench
