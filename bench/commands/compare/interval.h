// How far a figure has changed, and how surely.

#pragma once

#include <vector>

#include "protos/diff.pb.h"

namespace feedbench::bench::compare {

// Sets the geometric means before and after, and the change. Sets its 95% interval too, unless
// there are too few values for one. There must be a baseline, and each list must have a value for
// each of its repeats, all above zero.
void SetInterval(const std::vector<std::vector<double>>& baselines,
                 const std::vector<double>& candidate, Diff::Change& change);

}  // namespace feedbench::bench::compare
