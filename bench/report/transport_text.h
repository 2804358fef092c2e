#pragma once

#include <string>

#include "protos/result.pb.h"

namespace feedbench {

// The tables of `feedbench net`: its runs, and its hosts.
std::string RenderTransports(const Result& result);

}  // namespace feedbench
