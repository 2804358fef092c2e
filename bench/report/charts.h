// The sections of a page that draw a result.

#pragma once

#include <string>

#include "protos/result.pb.h"

namespace feedbench {

// For `run`: local against remote, the stall, the ceilings, latencies, time series and timelines.
std::string LoadingCharts(const Result& result);

// For `sweep`, `net`, `storage` and `stress`: curves and heat maps over what was varied.
std::string GridCharts(const Result& result);

// For `peers` and `measure`: rates, costs and the table.
std::string PeerCharts(const Result& result);

// A bar for each run's rate.
std::string RateBars(const Result& result);

}  // namespace feedbench
