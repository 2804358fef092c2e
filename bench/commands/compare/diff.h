// Whether a result is worse than earlier ones. Pure functions.

#pragma once

#include <vector>

#include "protos/diff.pb.h"
#include "protos/result.pb.h"

namespace feedbench::bench::compare {

// There must be at least one baseline. A run regresses if its rate has fallen by `threshold` or
// more, and the fall's interval leaves out zero. It passes if the interval leaves out such a fall.
// It does neither if something, such as other work on the host, disturbed any of the results.
Diff CompareResults(const std::vector<Result>& baselines, const Result& candidate,
                    double threshold);

}  // namespace feedbench::bench::compare
