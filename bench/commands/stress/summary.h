// Sums up what `feedbench stress` measured.

#pragma once

#include <cstdint>
#include <vector>

#include "bench/harness/summary/counters.h"
#include "common/status.h"
#include "protos/result.pb.h"

namespace feedbench::bench::stress {

struct ClientMeasurement {
  Status failure;
  // Over the period.
  double samples_per_second = 0;
  Audit audit;
  std::vector<ServerUse> servers;
  uint32_t connections = 0;
};

// One repeat of one count of clients.
struct GroupMeasurement {
  // Over the period.
  double seconds = 0;
  uint64_t batches = 0;
  uint64_t samples = 0;
  uint64_t payload_bytes = 0;
  Durations latency;
  std::vector<FaultEffect> faults;
  std::vector<Drift::Point> points;
  PeriodCounters period;

  // Warm-up included.
  uint64_t stored_bytes = 0;
  Traffic traffic;
  std::vector<ClientMeasurement> clients;
};

// There must be at least one repeat, each with a batch. `result` has its scenario, dataset and
// hosts.
Run SummarizeClients(const std::vector<GroupMeasurement>& repeats, const Result& result);

Drift DriftOf(const std::vector<Drift::Point>& points);

}  // namespace feedbench::bench::stress
