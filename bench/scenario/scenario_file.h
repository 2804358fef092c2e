#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "common/settings.h"
#include "common/status.h"

namespace feedbench::bench {

// The settings in a YAML file, or else in the shipped scenario of that name.
StatusOr<std::vector<Assignment>> LoadScenarioFile(const std::string& path_or_name);

// `name` stands for the text in messages.
StatusOr<std::vector<Assignment>> ParseScenarioText(const std::string& yaml, std::string_view name);

std::vector<std::string> ShippedScenarios();

}  // namespace feedbench::bench
