// What limits a run, and whether two figures differ. Pure functions.

#pragma once

#include <vector>

#include "protos/result.pb.h"

namespace feedbench::bench {

// Loading keeps up if the trainer is stalled for less than this share of the time.
inline constexpr double kKeepingUp = 0.03;
// Below this without stalls, the time went to oversleeping.
inline constexpr double kFullUtilization = 0.9;

// Sets each measured run's `bottleneck`, `to_try` and `also_limiting`, and its stages' `at_least`.
void NameBottlenecks(Result& result);

// Whether the run has a step, and its loading hardly ever stalls or stretches that.
bool KeepsUpWithStep(const Run& run);

// The stages of the run that compete for cores which were kept full, the costliest alone first.
std::vector<const Stage*> StagesOnFullCores(const Run& run, const Result& result);

// The share of the trainer's cores that went to other work. 0 unless they were full, and that took
// enough of them to matter.
double OtherLoad(const Run& run, const Result& result);

}  // namespace feedbench::bench
