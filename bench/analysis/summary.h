#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "bench/analysis/network.h"
#include "protos/trial.pb.h"

namespace feedbench {

// What one run's trials reported, a Measurement for each repeat.
struct Observations {
  std::string name;
  // No other run had read the data when its first repeat did.
  bool read_first = false;
  // Summed over the servers.
  uint32_t server_workers = 0;
  // For `net`, with its settings filled in.
  std::optional<Transport> transport;

  std::vector<Measurement> together;
  // One for each of those.
  std::vector<Window> windows;
  // By stage, and "harness".
  std::map<std::string, std::vector<Measurement>> alone;
};

// The run's figures, without its bottleneck. There must be at least one repeat. `reader` is the
// host that read the data.
Run Summarize(const Observations& observed, const Scenario& scenario, const DatasetSummary& dataset,
              const Host& reader);

// One repeat of the store alone.
struct ReadMeasurement {
  // Over the window.
  double reads_per_second = 0;
  double bytes_per_second = 0;
  Durations latency;
  // Warm-up included.
  uint64_t reads = 0;
  double cpu_seconds_per_read = 0;
  Traffic traffic;
};

Run SummarizeReads(const StoragePoint& point, const std::vector<ReadMeasurement>& repeats,
                   const DatasetSummary& dataset, const Host& reader);

}  // namespace feedbench
