#pragma once

#include <string>
#include <vector>

#include "bench/report/tables.h"

namespace feedbench {

// One HTML page that needs no other file, no network and no script. There must be a result.
std::string RenderPage(const std::vector<NamedResult>& results);

}  // namespace feedbench
