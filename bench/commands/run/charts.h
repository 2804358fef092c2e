#pragma once

#include <string>
#include <vector>

#include "bench/document/document.h"
#include "protos/result.pb.h"

namespace feedbench::bench::run {

// Local against remote, the stall, the ceilings, latencies, time series and timelines.
std::vector<Section> Charts(const Result& result);

// With its device, or that it is emulated.
std::string StageLabel(const Stage& stage, const Result& result);

}  // namespace feedbench::bench::run
