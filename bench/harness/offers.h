#pragma once

#include "bench/harness/servers.h"
#include "common/status.h"
#include "protos/scenario.pb.h"

namespace feedbench::bench {

// The servers' dataset that the scenario means, as the scenario selects from it. All must have it,
// under one name. `local` is null without --data.
StatusOr<DatasetSummary> ChooseOffer(const Servers& servers, const Scenario& scenario,
                                     const DatasetSummary* local);

}  // namespace feedbench::bench
