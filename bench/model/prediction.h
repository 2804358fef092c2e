// A result under other settings, predicted. Pure functions.

#pragma once

#include <vector>

#include "bench/model/calibration.h"
#include "bench/model/forecast.h"
#include "common/settings.h"

namespace feedbench::bench {

// The calibration's scenario with these options, resolved, if its costs can tell what they do.
StatusOr<Scenario> Amend(const Calibration& calibration, const std::vector<Assignment>& options);

// As a result has it, with a range that reflects the noise and any extrapolation.
Run PredictedRun(const Calibration& calibration, const Scenario& scenario, const std::string& mode,
                 const Forecast& forecast);

// Sets what was then measured beside a predicted run.
void Score(const Run& measured, Run& predicted);

}  // namespace feedbench::bench
