#pragma once

#include <string>

#include "common/status.h"
#include "protos/loader.pb.h"
#include "protos/scenario.pb.h"

namespace feedbench {

// The dataset of the server at `address` that the scenario means, as the scenario selects from it.
// `local` is null without --data.
StatusOr<DatasetSummary> ChooseOffer(const std::string& address, const ServerDescription& server,
                                     const Scenario& scenario, const DatasetSummary* local);

}  // namespace feedbench
