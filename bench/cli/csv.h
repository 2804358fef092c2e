// Results for spreadsheets. Text from a result stays text there.

#pragma once

#include <string>
#include <vector>

#include "bench/result/run.h"

namespace feedbench::bench {

// A row for each run, and a column for each setting and figure that any has.
std::string RenderCsv(const std::vector<NamedResult>& results);

}  // namespace feedbench::bench
