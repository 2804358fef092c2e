// Sums up and judges a run's steps. Pure functions.

#pragma once

#include <string>
#include <vector>

#include "common/status.h"
#include "protos/result.pb.h"
#include "protos/trial.pb.h"

namespace feedbench {

// From a run's repeats, and those of its step alone, of which there may be none. Empty if no repeat
// got to its end.
std::optional<ModelReport> ReportModel(const std::vector<Measurement>& repeats,
                                       const std::vector<Measurement>& alone,
                                       const Scenario& scenario);

// The time to the accuracy, and the options that emulate a real step.
std::vector<std::string> ModelSentences(const Result& result);

// Falls short if a run missed --min-utilization, and then names what is at fault, or if it missed
// --until-accuracy. The bottlenecks must have been named.
Status CheckThresholds(const Result& result);

// Empty without --min-utilization.
std::string UtilizationSentence(const Result& result);

}  // namespace feedbench
