#pragma once

#include <optional>
#include <vector>

#include "protos/scenario.pb.h"
#include "protos/trial.pb.h"

namespace feedbench::bench {

// From a run's repeats, and those of its step alone, of which there may be none. Empty if no repeat
// got to its end.
std::optional<ModelReport> ReportModel(const std::vector<Measurement>& repeats,
                                       const std::vector<Measurement>& alone,
                                       const Scenario& scenario);

}  // namespace feedbench::bench
