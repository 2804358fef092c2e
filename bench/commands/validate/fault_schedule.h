// A random schedule of faults, and what its run's end means. Pure functions.

#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "bench/commands/validate/generated_sets.h"
#include "protos/result.pb.h"

namespace feedbench::bench::validate {

struct RandomFaults {
  static RandomFaults Of(uint64_t seed, uint32_t number);

  const GeneratedSet* set = nullptr;
  // Each is KEY=VALUE. None changes a batch.
  std::vector<std::string> settings;
  uint32_t faults = 0;
};

// What every run of the campaign has, with or without faults. Each is KEY=VALUE.
std::vector<std::string> FaultRunSettings(uint64_t seed);

// How a `feedbench run` ended.
struct RunEnding {
  // Such as "feedbench exited with status 1". Empty if it was still there at its deadline.
  std::optional<std::string> fate;
  std::optional<Result> result;
  // Its message, on one line.
  std::string error;
};

// Sets the outcome and the figures. `digest` is that of the run without faults.
void JudgeEnding(const RunEnding& ending, const std::string& digest, FaultCheck& check);

}  // namespace feedbench::bench::validate
