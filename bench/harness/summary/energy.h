#pragma once

#include <vector>

#include "bench/harness/summary/counters.h"
#include "protos/trial.pb.h"

namespace feedbench::bench {

// Gives the run's trainer and server their joules for a sample, where those were counted in every
// repeat. There is a period for each repeat. `first_host_share` is the share of the ranks that are
// on the host that was metered.
void AddEnergy(const std::vector<Measurement>& repeats, const std::vector<PeriodCounters>& periods,
               double first_host_share, Run& run);

}  // namespace feedbench::bench
