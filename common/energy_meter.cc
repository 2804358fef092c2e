#include "common/energy_meter.h"

#include <condition_variable>

#include "common/machine.h"
#include "common/text.h"

namespace feedbench {
namespace {

constexpr std::chrono::seconds kEnergySampling(10);

std::optional<uint64_t> Microjoules(const std::filesystem::path& file) {
  return ParseInteger<uint64_t>(KernelFile(file));
}

}  // namespace

EnergyMeter::EnergyMeter(const std::vector<std::string>& gpu_bus_ids,
                         const std::filesystem::path& powercap) {
  if (!gpu_bus_ids.empty() && nvml_.emplace("libnvidia-ml.so.1").Call("nvmlInit_v2")) {
    for (const std::string& bus_id : gpu_bus_ids)
      nvml_->Call("nvmlDeviceGetHandleByPciBusId_v2", bus_id.c_str(), &gpus_.emplace_back());
  }
  FindZones(powercap);
  if (zones_.empty()) return;
  sampler_ = std::jthread([this](const std::stop_token& stop) {
    std::condition_variable_any stopping;
    std::unique_lock lock(mutex_);
    while (!stopping.wait_for(lock, stop, kEnergySampling, [&] { return stop.stop_requested(); }))
      CpuJoules();
  });
}

Energy EnergyMeter::Read() {
  Energy energy;
  if (const std::optional<double> joules = GpuJoules()) energy.set_gpu_joules(*joules);
  const std::scoped_lock lock(mutex_);
  if (const std::optional<double> joules = CpuJoules()) energy.set_cpu_joules(*joules);
  return energy;
}

void EnergyMeter::FindZones(const std::filesystem::path& powercap) {
  std::error_code error;
  for (const auto& entry : std::filesystem::directory_iterator(powercap, error)) {
    const std::filesystem::path& zone = entry.path();
    // AMD's have this name too. `intel-rapl-mmio` repeats them, `core` and `uncore` are parts of a
    // package, and `psys` holds all the others.
    const std::string name = KernelFile(zone / "name");
    if (!zone.filename().native().starts_with("intel-rapl:") ||
        (!name.starts_with("package-") && name != "dram")) {
      continue;
    }
    // Usually only root may read it.
    const std::optional<uint64_t> now = Microjoules(zone / "energy_uj");
    const std::optional<uint64_t> range = Microjoules(zone / "max_energy_range_uj");
    if (!now || !range) return zones_.clear();
    zones_.push_back({zone / "energy_uj", *range, *now});
  }
}

// Needs `mutex_`.
std::optional<double> EnergyMeter::CpuJoules() {
  for (Zone& zone : zones_) {
    const std::optional<uint64_t> now = Microjoules(zone.counter);
    if (!now) return std::nullopt;
    microjoules_ += (*now < zone.last ? zone.range : 0) + *now - zone.last;
    zone.last = *now;
  }
  return zones_.empty() ? std::nullopt : std::optional(static_cast<double>(microjoules_) / 1e6);
}

std::optional<double> EnergyMeter::GpuJoules() const {
  double joules = 0;
  for (void* gpu : gpus_) {
    // GPUs before Volta have no such counter.
    unsigned long long millijoules = 0;
    if (gpu == nullptr || !nvml_->Call("nvmlDeviceGetTotalEnergyConsumption", gpu, &millijoules))
      return std::nullopt;
    joules += static_cast<double>(millijoules) / 1e3;
  }
  return gpus_.empty() ? std::nullopt : std::optional(joules);
}

}  // namespace feedbench
