// What a verdict says of a real model. Each is empty if it does not apply.

#pragma once

#include <string>

#include "protos/result.pb.h"

namespace feedbench::bench::run {

std::string StretchSentence(const Run& run);
std::string AccuracySentence(const Run& run, const Scenario& scenario);

// The options that emulate its step.
std::string EmulationSentence(const ModelReport& model);

}  // namespace feedbench::bench::run
