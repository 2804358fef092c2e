// Sums up what links, servers and hosts did during a run. Pure functions.

#pragma once

#include <optional>
#include <string>
#include <vector>

#include "common/clock.h"
#include "protos/loader.pb.h"
#include "protos/result.pb.h"

namespace feedbench::bench {

// Counters at one moment. What played no part, or was not looked at, is empty.
struct Snapshot {
  Instant at;
  // Of the emulators in the `feedbench` process.
  std::optional<LinkCounters> link;
  std::optional<LinkCounters> storage_link;

  std::string machine_id;
  HostCounters host;
  // Of the `feedbench` process.
  double cpu_seconds = 0;
  // One that did not answer has no `instance`.
  std::vector<ServerDescription> servers;
};

// Around one repeat's measuring.
struct PeriodCounters {
  // Whether the same server answered both times.
  bool Spans(size_t server) const;

  Snapshot opened;
  Snapshot closed;
};

// Sets `link`, `storage_link` and `link_emulator_cores`.
void AddLinks(const std::vector<PeriodCounters>& periods, Run& run);

void AddHostBusyShare(const std::vector<PeriodCounters>& periods, Run& run);

// The trainer's, and then each server's.
std::vector<HostLoad> HostLoads(const std::vector<PeriodCounters>& periods);

// Of the servers together. Nothing unless all answered.
std::optional<double> ResidentBytes(const Snapshot& snapshot);

void AddServerUse(const ServerUse& use, Run& run);

}  // namespace feedbench::bench
