// The sizing options that a draw's defaults are compared with. Pure functions.

#pragma once

#include <string>
#include <vector>

#include "bench/commands/validate/draw.h"
#include "protos/result.pb.h"

namespace feedbench::bench::validate {

// Each sizing option, as KEY=VALUE, at `factor` times what `defaults` chose, as far as the option's
// range, the host's memory and the time of a draw allow. None is below what the defaults chose.
std::vector<std::string> HandSetSizes(const Run& defaults, const Configuration& configuration,
                                      double memory_bytes, double factor);

}  // namespace feedbench::bench::validate
