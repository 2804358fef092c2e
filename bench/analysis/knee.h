// Judges a result of `feedbench stress`, whose runs are in the order of their clients.

#pragma once

#include <string>
#include <vector>

#include "protos/result.pb.h"

namespace feedbench {

// Sets `knee` in one run, unless none that has more clients shows it to be that.
void MarkKnee(Result& result);

std::vector<std::string> StressSentences(const Result& result);

}  // namespace feedbench
