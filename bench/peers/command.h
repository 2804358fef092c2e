#pragma once

#include <string>

#include "common/command_line.h"

namespace feedbench {

// `feedbench peers`: one comparison for each point of the scenario's sweep, in one result.
Status PeersCommand(const std::string& command, const Arguments& arguments);

}  // namespace feedbench
