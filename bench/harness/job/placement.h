// Shares hosts out among their ranks. Pure functions.

#pragma once

#include <vector>

#include "common/status.h"
#include "protos/job.pb.h"

namespace feedbench::bench {

// One for each of `infos`, which are in the order of the ranks and have their scenarios. A host's
// ranks take its GPUs in turn, those near their CPUs first. Ranks that may run on the same CPUs
// divide them: each NUMA node's among those whose GPU is there, and the rest among all. CPUs that a
// launcher gave to one rank stay its own.
StatusOr<std::vector<Placement>> PlaceRanks(const std::vector<RankInfo>& infos);

// Containers of one machine count as different hosts, since each has its own GPUs and quota.
bool OnOneHost(const RankInfo& a, const RankInfo& b);

// Whether every rank has a GPU, and no two the same.
bool HaveOwnGpus(const std::vector<RankInfo>& infos, const std::vector<Placement>& placement);

}  // namespace feedbench::bench
