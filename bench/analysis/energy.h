#pragma once

#include <vector>

#include "bench/analysis/network.h"
#include "protos/trial.pb.h"

namespace feedbench {

// Gives the run's trainer and server their joules for a sample, where those were counted in every
// repeat. There is a window for each repeat. `first_host_share` is the share of the ranks that are
// on the host that was metered.
void AddEnergy(const std::vector<Measurement>& repeats, const std::vector<Window>& windows,
               double first_host_share, Run& run);

}  // namespace feedbench
