#pragma once

#include <vector>

#include "protos/batch.pb.h"
#include "protos/result.pb.h"

namespace feedbench::bench {

// What the repeats' traffic says about the store and its caches. `reader` is the host that read.
Reading ReadingOf(const std::vector<Traffic>& repeats, const DatasetSummary& dataset,
                  const Host& reader);

}  // namespace feedbench::bench
