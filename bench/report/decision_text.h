// Text about plans, studies and comparisons.

#pragma once

#include <string>

#include "protos/decision.pb.h"
#include "protos/result.pb.h"

namespace feedbench {

// The tables of `plan`, `sweep`, `tune` or `validate`, and what they assume.
std::string RenderDecision(const Result& result);

std::string RenderDiff(const Diff& diff);

}  // namespace feedbench
