// What a scenario asks of the pipeline.

#pragma once

#include <cstdint>

#include "protos/batch.pb.h"
#include "protos/host.pb.h"
#include "protos/scenario.pb.h"

namespace feedbench::bench {

// Without steps or workers.
BatchSpec BatchSpecOf(const Scenario& scenario);

// Shards arrive a window at a time, so a rate of reading them holds only over this many bytes.
uint64_t SteadyBytes(const Scenario& scenario, const DatasetSummary& dataset);

}  // namespace feedbench::bench
