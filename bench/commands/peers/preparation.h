// From a scenario's `loaders` to peers that are ready to be measured.

#pragma once

#include <vector>

#include "bench/commands/peers/peer.h"
#include "bench/harness/job/job.h"
#include "bench/harness/testbed.h"

namespace feedbench::bench::peers {

// Fills in the defaults of `peers`, and refuses what other loaders could not be held to.
Status ResolvePeers(Scenario& scenario);

// One for each of the scenario's loaders, usable or not.
StatusOr<std::vector<Peer>> PreparePeers(const Scenario& scenario, Testbed& testbed, const Job& job,
                                         const Progress& progress);

}  // namespace feedbench::bench::peers
