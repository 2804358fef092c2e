#pragma once

#include <string>
#include <vector>

#include "common/status.h"

namespace feedbench {

// `feedbench WORDS...`
Status RunCommand(const std::vector<std::string>& words);

}  // namespace feedbench
