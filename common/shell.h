#pragma once

#include <chrono>
#include <string>

#include "common/status.h"

namespace feedbench {

// What `sh -c command` prints, up to 1 MiB. It has no input, and shares our standard error. Fails
// unless it exits with 0 in time.
StatusOr<std::string> OutputOf(const std::string& command, std::chrono::seconds timeout);

}  // namespace feedbench
