#pragma once

#include <vector>

#include "protos/batch.pb.h"
#include "protos/result.pb.h"

namespace feedbench {

// What the repeats' traffic says about the store and its caches. `reader` is the host that read.
Reading ReadingOf(const std::vector<Traffic>& repeats, const DatasetSummary& dataset,
                  const Host& reader);

// Shards arrive a window at a time, so a rate of reading them holds only over this many bytes.
uint64_t SteadyBytes(const Scenario& scenario, const DatasetSummary& dataset);

}  // namespace feedbench
