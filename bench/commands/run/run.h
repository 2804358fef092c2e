// What other commands use of `feedbench run`.

#pragma once

#include <functional>

#include "bench/document/document.h"
#include "bench/harness/comparison.h"
#include "bench/harness/harness.h"
#include "bench/harness/testbed.h"
#include "common/settings.h"
#include "protos/result.pb.h"

namespace feedbench::bench::run {

// The settings that it takes.
Fields ScenarioOptions();

// Adds other loaders' arms to a comparison that has ours.
using OtherArms = std::function<Status(const Scenario&, Testbed&, Comparison&)>;

// Our loader in each of the scenario's modes, and any others.
Status CompareLoaders(Scenario scenario, Harness& harness, const OtherArms& others, Result& result);

Status Measure(Scenario scenario, Harness& harness, Result& result);
void Judge(Result& result);
inline const Method kMethod = {"run", Measure, Judge};

Document Present(const Result& result);

}  // namespace feedbench::bench::run
