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
  // Each of its repeats has a first pass, as a peer's do, which start with an empty cache.
  bool among_peers = false;
  // Summed over the ranks, and over the servers.
  uint32_t trainer_workers = 0;
  uint32_t server_workers = 0;
  // Of the ranks, those on rank 0's host.
  double first_host_share = 1;
  // For `net`, with its settings filled in.
  std::optional<Transport> transport;

  std::vector<Measurement> together;
  // For each of those, the ranks' own that it was merged from, and what surrounded it.
  std::vector<std::vector<Measurement>> ranks;
  std::vector<Window> windows;
  // By stage, and "harness".
  std::map<std::string, std::vector<Measurement>> alone;
};

// The run's figures, without its bottleneck. There must be at least one repeat. `reader` is the
// host that read the data.
Run Summarize(const Observations& observed, const Scenario& scenario, const DatasetSummary& dataset,
              const Host& reader);

// By repeat, and then by rank.
Run SummarizeReads(const StoragePoint& point,
                   const std::vector<std::vector<ReadMeasurement>>& ranks,
                   const DatasetSummary& dataset, const Host& reader);

}  // namespace feedbench
