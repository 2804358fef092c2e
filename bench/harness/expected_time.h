// How long measuring will take, as far as a scenario's own settings tell.

#pragma once

#include <optional>

#include "protos/scenario.pb.h"
#include "protos/trial.pb.h"

namespace feedbench::bench {

// Nothing for a trial of whole epochs, which takes as long as its data does.
std::optional<double> ExpectedSeconds(const Scenario& scenario, const Trial& trial);

// From a request to the scenario's store until its answer begins. It is a guess for a real bucket.
double ExpectedStoreDelay(const Scenario& scenario, const DatasetSummary& dataset);

}  // namespace feedbench::bench
