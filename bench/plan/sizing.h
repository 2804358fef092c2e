// What to rent for so many GPUs. Pure functions.

#pragma once

#include "bench/plan/calibration.h"
#include "protos/decision.pb.h"

namespace feedbench {

// Adds its own assumptions to the calibration's. The scenario must have a step.
StatusOr<Sizing> SizeCluster(Calibration& calibration, const Scenario& scenario,
                             const PlanOptions& options);

}  // namespace feedbench
