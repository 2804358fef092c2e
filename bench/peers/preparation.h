// From a scenario's `loaders` to peers that are ready to be measured.

#pragma once

#include <vector>

#include "bench/job/job.h"
#include "bench/peers/peer.h"

namespace feedbench {

// Fills in the defaults of `peers`, and refuses what other loaders could not be held to.
Status ResolvePeers(Scenario& scenario);

// One for each of the scenario's loaders, usable or not. The testbed must outlive them.
StatusOr<std::vector<Peer>> PreparePeers(const Scenario& scenario, Testbed& testbed, const Job& job,
                                         const Progress& progress);

}  // namespace feedbench
