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

// A row for each rank of the placement, or of many for the slowest few.
std::vector<Row> RankRows(const Result& result);

// A row for each of the checks of `gpu-check`.
std::vector<Row> CheckRows(const Result& result);

}  // namespace feedbench
