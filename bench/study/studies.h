// Each leaves in `result` what it had measured, with a verdict, even if it fails or is interrupted.
// Their scenarios are gathered and not yet completed.

#pragma once

#include <vector>

#include "common/settings.h"
#include "common/status.h"
#include "protos/decision.pb.h"
#include "protos/result.pb.h"

namespace feedbench {

// `feedbench sweep`. It keeps each finished repeat in the user's cache until it has them all.
Status SweepGrid(const Scenario& scenario, const SweepOptions& options, Result& result);

// `feedbench tune`. Falls short if nothing reaches the target.
Status TuneSettings(Scenario scenario, const TuneOptions& options, Result& result);

// `feedbench validate`. Falls short if it misses a target. `scenario_options` are the options that
// the scenario was gathered from.
Status Validate(const Scenario& scenario, const std::vector<Assignment>& scenario_options,
                const ValidateOptions& options, Result& result);

}  // namespace feedbench
