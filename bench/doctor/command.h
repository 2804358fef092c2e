#pragma once

#include <string>

#include "common/command_line.h"

namespace feedbench {

// `feedbench doctor`. Fails if a run with the same options could not start.
Status DoctorCommand(const std::string& command, const Arguments& arguments);

}  // namespace feedbench
