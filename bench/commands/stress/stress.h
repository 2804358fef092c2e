// The runs of its result are in the order of their clients.

#pragma once

#include "bench/document/document.h"
#include "bench/harness/harness.h"
#include "protos/result.pb.h"

namespace feedbench::bench::stress {

Status Measure(Scenario scenario, Harness& harness, Result& result);

// Also sets `knee` in one run, unless none that has more clients shows it to be that.
void Judge(Result& result);

Document Present(const Result& result);

}  // namespace feedbench::bench::stress
