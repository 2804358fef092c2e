#pragma once

#include <string_view>

#include "bench/experiment/experiment.h"

namespace feedbench {

// For "run", "peers", "net", "stress" or "storage". If this process reports for the job and has
// measured anything, even before a failure, the result has its verdict and warnings.
Status MeasureAndJudge(std::string_view command, const Scenario& scenario, const Occasion& occasion,
                       Result& result);

}  // namespace feedbench
