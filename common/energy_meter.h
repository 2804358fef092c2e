#pragma once

#include <cstdint>
#include <filesystem>
#include <mutex>
#include <optional>
#include <string>
#include <thread>
#include <vector>

#include "common/shared_library.h"
#include "protos/host.pb.h"

namespace feedbench {

// The energy that this host's CPUs and some of its GPUs have used, for all of its processes. Any
// number of threads may share one.
class EnergyMeter {
 public:
  explicit EnergyMeter(const std::vector<std::string>& gpu_bus_ids = {},
                       const std::filesystem::path& powercap = "/sys/class/powercap");

  // Since any start. It leaves out a sum of which any part cannot be read.
  Energy Read();

 private:
  // A package or its memory, as RAPL counts it.
  struct Zone {
    std::filesystem::path counter;
    uint64_t range = 0;
    uint64_t last = 0;
  };

  void FindZones(const std::filesystem::path& powercap);
  std::optional<double> CpuJoules();
  std::optional<double> GpuJoules() const;

  std::optional<SharedLibrary> nvml_;
  std::vector<void*> gpus_;

  std::mutex mutex_;
  std::vector<Zone> zones_;
  uint64_t microjoules_ = 0;
  // RAPL's counters wrap round within minutes, so they are also read between calls.
  std::jthread sampler_;
};

}  // namespace feedbench
