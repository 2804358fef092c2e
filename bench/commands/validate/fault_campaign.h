// Runs schedules of faults, each as a `feedbench run` of its own, so that a hang can be ended.

#pragma once

#include <cstdint>
#include <span>

#include "bench/commands/validate/loopback_store.h"
#include "common/status.h"
#include "protos/result.pb.h"

namespace feedbench::bench::validate {

// They mostly wait, so this is more than the cores.
size_t SchedulesAtOnce();

// Adds each finished schedule to `result`, even after Ctrl-C, and the runs without faults that
// they are compared with.
Status RunFaultCampaign(uint64_t seed, std::span<const uint32_t> numbers, LoopbackStore& store,
                        Result& result);

}  // namespace feedbench::bench::validate
