#pragma once

#include <string>

#include "protos/result.pb.h"

namespace feedbench {

// One screen that ends in the verdict and the warnings.
std::string RenderText(const Result& result);

}  // namespace feedbench
