#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "common/status.h"
#include "protos/job.pb.h"
#include "trainer_client/source/server_client.h"

namespace feedbench::bench::doctor {

// What `feedbench doctor` found.
struct HostFacts {
  // This host and its GPUs.
  RankInfo info;
  size_t numa_nodes = 1;
  // Nothing if there is no limit.
  std::optional<uint64_t> locked_bytes;
  bool has_infiniband = false;
  uint64_t shared_memory_bytes = 0;
  uint64_t open_files = 0;
  Network network;
  // Where generated data and indexes go, if that can be written to.
  StatusOr<std::string> cache_folder;
  Energy energy;

  // The newest CUDA that NVIDIA's driver runs, such as 12080 for 12.8. 0 without a driver.
  int driver_cuda_version = 0;
  StatusOr<TorchReport> torch;
  // A run would try to load it, even if that has failed here.
  bool found_torch = false;

  // These are looked at only if the scenario names them.
  std::optional<StatusOr<DatasetSummary>> data;
  std::optional<StatusOr<std::vector<trainer_client::ServerProbe>>> servers;
  // A run would also have asked the instance's metadata service for credentials.
  bool skipped_instance_role = false;
};

// It reaches no address but the scenario's store and servers.
HostFacts GatherHostFacts(const Scenario& scenario);

}  // namespace feedbench::bench::doctor
