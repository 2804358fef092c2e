#pragma once

#include <string>

#include "protos/result.pb.h"

namespace feedbench {

// With the proto's own field names. A zero is written; what was not measured is left out.
std::string RenderJson(const Result& result);

}  // namespace feedbench
