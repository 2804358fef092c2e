#pragma once

#include <string>
#include <vector>

#include "bench/report/layout.h"
#include "protos/result.pb.h"

namespace feedbench {

// One screen that ends in the verdict and the warnings.
std::string RenderText(const Result& result);

// Its parts, for other forms: the heading as one sentence, and the tables of `run`.
std::string Conditions(const Result& result);
std::vector<Row> OverviewRows(const Result& result);
std::vector<Row> StageRows(const Run& run, const Scenario& scenario);

}  // namespace feedbench
