// Results for spreadsheets and for pull requests. Text from a result stays text in both.

#pragma once

#include <string>
#include <vector>

#include "bench/report/tables.h"

namespace feedbench {

// A row for each run, and a column for each setting and figure that any has.
std::string RenderCsv(const std::vector<NamedResult>& results);

std::string RenderMarkdown(const std::vector<NamedResult>& results);
std::string RenderMarkdown(const Diff& diff);

}  // namespace feedbench
