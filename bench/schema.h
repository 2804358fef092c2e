#pragma once

#include <string>

namespace feedbench {

// A JSON Schema of scenario files in their usual spelling, from the settings' annotations.
std::string ScenarioSchema();

}  // namespace feedbench
