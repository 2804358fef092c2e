#pragma once

#include <string_view>

#include "pipeline/formats/survey.h"

namespace feedbench {

// The format that the scenario names, or else the one that most of the data is of. For one that is
// known and is not read, the failure says what to do.
StatusOr<std::string_view> DetectFormat(const Survey& survey);

}  // namespace feedbench
