// Holds what `gpu-check` measured to its targets. Pure functions.

#pragma once

#include "common/status.h"
#include "protos/result.pb.h"
#include "protos/trial.pb.h"

namespace feedbench::bench::gpu_check {

// To a result of a run with a model, before whose verdict it puts its own. On the CPU, only the
// tests can pass or fail.
void AddChecks(const FeedChecks& feed, Result& result);

// Falls short if any did not pass.
Status CheckOutcome(const Result& result);

}  // namespace feedbench::bench::gpu_check
