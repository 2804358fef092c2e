// What the stages alone add to a run. Pure functions.

#pragma once

#include "bench/harness/summary/summary.h"

namespace feedbench::bench {

// Adds it if the run has none of that name.
Stage& StageNamed(Stage::Kind name, Run& run);

// Their rates, costs and sizes. If a model's steps were longer beside the loader than alone, it
// takes that time out of the run's utilisation.
void AddStagesAlone(const Observations& observed, Run& run);

}  // namespace feedbench::bench
