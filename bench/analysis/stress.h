// Sums up what `feedbench stress` measured.

#pragma once

#include <cstdint>
#include <vector>

#include "bench/analysis/network.h"
#include "common/status.h"
#include "protos/result.pb.h"

namespace feedbench {

struct ClientMeasurement {
  Status failure;
  // Over the window.
  double samples_per_second = 0;
  Audit audit;
  std::vector<ServerUse> servers;
  uint32_t connections = 0;
};

// One repeat of one count of clients.
struct CrowdMeasurement {
  // Over the window.
  double seconds = 0;
  uint64_t batches = 0;
  uint64_t samples = 0;
  uint64_t payload_bytes = 0;
  Durations latency;
  std::vector<FaultEffect> faults;
  std::vector<Drift::Point> points;
  Window window;

  // Warm-up included.
  uint64_t stored_bytes = 0;
  Traffic traffic;
  std::vector<ClientMeasurement> clients;
};

// There must be at least one repeat, each with a batch. `result` has its scenario, dataset and
// hosts.
Run SummarizeCrowd(const std::vector<CrowdMeasurement>& repeats, const Result& result);

Drift DriftOf(const std::vector<Drift::Point>& points);

}  // namespace feedbench
