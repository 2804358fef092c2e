// The warnings of results that a plan or a comparison is made from. Pure functions.

#pragma once

#include <string_view>
#include <vector>

#include "protos/result.pb.h"

namespace feedbench::bench {

// With evidence that starts "in NAME, ". A partial result has one more.
std::vector<Warning> InputWarnings(const Result& input, std::string_view name);

// Whether something that is not what was being measured may have set the result's rates.
bool DisturbsRates(const Warning& warning, const Result& result);

}  // namespace feedbench::bench
