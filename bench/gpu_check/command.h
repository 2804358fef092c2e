#pragma once

#include <string>

#include "common/command_line.h"

namespace feedbench {

// `feedbench gpu-check`. Its result is one of `run`, with `checks`.
Status GpuCheckCommand(const std::string& command, const Arguments& arguments);

}  // namespace feedbench
