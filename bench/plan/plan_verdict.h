// A plan's answer in words, with what it rests on. Pure functions.

#pragma once

#include <string>

#include "bench/plan/calibration.h"

namespace feedbench {

// With the plan's errors, once it has been scored.
std::string PlanVerdict(const Result& plan, const Calibration& calibration);

}  // namespace feedbench
