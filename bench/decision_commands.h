// The commands that turn measurements into decisions.

#pragma once

#include <string>

#include "common/command_line.h"
#include "common/status.h"

namespace feedbench {

Status PlanCommand(const std::string& command, const Arguments& arguments);
// `sweep`, `tune` or `validate`.
Status StudyCommand(const std::string& command, const Arguments& arguments);
Status CompareCommand(const std::string& command, const Arguments& arguments);
Status ReportCommand(const std::string& command, const Arguments& arguments);

}  // namespace feedbench
