#pragma once

#include <string_view>

#include "common/command_line.h"
#include "common/status.h"
#include "protos/scenario.pb.h"

namespace feedbench {

// The defaults, then the scenario file, then the options; checked, and with `mode` filled in.
// Settings that `command` does not take keep their defaults.
StatusOr<Scenario> ResolveScenario(std::string_view command, const Arguments& arguments);

// For `feedbench generate`: the defaults, the scenario's `generate` and the options, then scaled.
StatusOr<GenerateOptions> ResolveGeneration(const Arguments& arguments);

// At any point of its sweep.
bool UsesTls(const Scenario& scenario);

bool HasMode(const Scenario& scenario, std::string_view mode);

}  // namespace feedbench
