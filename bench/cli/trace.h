#pragma once

#include <string>
#include <vector>

#include "protos/trial.pb.h"

namespace feedbench::bench {

// In the Trace Event format, which Perfetto and chrome://tracing open. Each rank and each server of
// a run is a process, and each stage has as many tracks as it had batches at once.
std::string RenderTrace(const std::vector<RankTrace>& traces);

}  // namespace feedbench::bench
