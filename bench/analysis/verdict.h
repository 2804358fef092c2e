#pragma once

#include <string>

#include "protos/result.pb.h"

namespace feedbench {

// The conclusion in a few sentences: what limits each run, how the runs compare, and what that
// covers. The bottlenecks must have been named.
std::string Verdict(const Result& result);

}  // namespace feedbench
