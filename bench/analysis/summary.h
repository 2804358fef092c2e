#pragma once

#include <map>
#include <string>
#include <vector>

#include "protos/trial.pb.h"

namespace feedbench {

// What one run's trials reported, a Measurement for each repeat.
struct Observations {
  std::string name;
  // No other run had read the data when its first repeat did.
  bool read_first = false;
  std::vector<Measurement> together;
  // By stage, and "harness".
  std::map<std::string, std::vector<Measurement>> alone;
  std::vector<double> link_emulator_cores;
};

// The run's figures, without its bottleneck. There must be at least one repeat.
Run Summarize(const Observations& observed, const Scenario& scenario,
              const DatasetSummary& dataset);

}  // namespace feedbench
