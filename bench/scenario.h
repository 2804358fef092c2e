#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "common/command_line.h"
#include "common/status.h"
#include "protos/scenario.pb.h"

namespace feedbench {

// The defaults, then the scenario file, then the options. Settings that `command` does not take
// keep their defaults.
StatusOr<Scenario> GatherScenario(std::string_view command, const Arguments& arguments);

// Checks the settings against one another, and fills in `mode` and what else they imply. Doing so
// again changes nothing.
Status CompleteScenario(std::string_view command, Scenario& scenario);

// Both.
StatusOr<Scenario> ResolveScenario(std::string_view command, const Arguments& arguments);

// The keys that have other values in the two, in the order of their fields.
std::vector<std::string> DifferingKeys(const Scenario& a, const Scenario& b);

// Those for --server.
void ClearCredentials(Scenario& scenario);

// For `feedbench generate`: the defaults, the scenario's `generate` and the options, then scaled.
StatusOr<GenerateOptions> ResolveGeneration(const Arguments& arguments);

// For a setting whose values are stepped through from the least.
void SortUnique(google::protobuf::RepeatedField<uint32_t>& values);

// At any point of its sweep.
bool UsesTls(const Scenario& scenario);

bool HasMode(const Scenario& scenario, std::string_view mode);

}  // namespace feedbench
