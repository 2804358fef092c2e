// Turns a scenario into the trials that measure it. Pure functions.

#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "protos/scenario.pb.h"
#include "protos/trial.pb.h"

namespace feedbench {

// What was found out about where a scenario runs.
struct Site {
  DatasetSummary dataset;
  // How a process of ours on this host opens the data, with no need to index it again.
  Scenario data;
  ServerDescription server;
  // What the trainer connects to: the server, or the emulated link before it.
  std::string address;
  // Empty if the server has no raw TCP port.
  std::string raw_tcp_address;
};

// Without steps or workers.
Order OrderOf(const Scenario& scenario);

// Every stage together, from epoch 0. `mode` is "local" or "remote".
Trial LoadingTrial(const Scenario& scenario, const Site& site, std::string_view mode);

// `transport` is "tcp", "grpc" or "grpc-plain".
Trial TransportTrial(const Scenario& scenario, const Site& site, std::string_view transport);

// What can be measured alone in a loading trial: its stages, and then "harness".
std::vector<std::string> Isolable(const Trial& whole);

// One of those with the others made trivial. `together` supplies the sizes of blank batches.
Trial AloneTrial(const Scenario& scenario, Trial whole, std::string_view stage,
                 const Measurement& together);

// Moves a trial that runs for a time to another epoch, so that it does not read in the order that
// the last one left in a cache. One that runs whole epochs stays, so that digests can be compared.
void StartAtEpoch(uint64_t epoch, Trial& trial);

}  // namespace feedbench
