// Text about steps, models and ranks.

#pragma once

#include <string>
#include <vector>

#include "bench/report/layout.h"
#include "protos/result.pb.h"

namespace feedbench {

// For a heading: the feed, the step and the ranks, where there is anything to say.
std::vector<std::string> TrainingFacts(const Result& result);

// The rows about utilisation, the model and the feed's parts.
void AddTrainingRows(const Scenario& scenario, Columns& table);

// A row for each rank, or of many for the slowest few, and a blank line. Empty without a placement.
std::string RenderRanks(const Result& result);

}  // namespace feedbench
