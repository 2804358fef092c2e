#pragma once

#include <optional>

#include "protos/result.pb.h"

namespace feedbench::bench::run {

// The change that is predicted to do the most for the slowest run of a `run` result. One that takes
// only an option goes before one that takes hardware. Empty if no run was measured.
std::optional<Advice> Advise(const Result& result);

std::string AdviceSentence(const Advice& advice);

}  // namespace feedbench::bench::run
