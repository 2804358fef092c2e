#include "bench/job/seat.h"

#include <dlfcn.h>

#include <algorithm>
#include <array>
#include <map>

#include "common/machine.h"
#include "common/text.h"

namespace feedbench {
namespace {

void OrderByCore(google::protobuf::RepeatedField<uint32_t>& cpus) {
  std::map<uint32_t, std::pair<int, std::vector<uint32_t>>> places;
  for (const uint32_t cpu : cpus) {
    const std::string package =
        KernelFile(fmt::format("/sys/devices/system/cpu/cpu{}/topology/physical_package_id", cpu));
    places[cpu] = {ParseInteger<int>(package).value_or(0), CpusOfCore(cpu)};
  }
  std::stable_sort(cpus.begin(), cpus.end(),
                   [&](uint32_t a, uint32_t b) { return places[a] < places[b]; });
}

// In CUDA's order, and as CUDA_VISIBLE_DEVICES allows. These calls make no context on a GPU.
std::vector<std::string> GpuBusIds() {
  void* driver = dlopen("libcuda.so.1", RTLD_NOW);
  if (driver == nullptr) return {};
  const auto start = reinterpret_cast<int (*)(unsigned)>(dlsym(driver, "cuInit"));
  const auto get = reinterpret_cast<int (*)(int*, int)>(dlsym(driver, "cuDeviceGet"));
  const auto name =
      reinterpret_cast<int (*)(char*, int, int)>(dlsym(driver, "cuDeviceGetPCIBusId"));
  if (start == nullptr || get == nullptr || name == nullptr || start(0) != 0) return {};
  std::vector<std::string> ids;
  std::array<char, 32> id{};
  for (int device = 0; get(&device, static_cast<int>(ids.size())) == 0 &&
                       name(id.data(), id.size(), device) == 0;) {
    ids.push_back(Lowercase(id.data()));
  }
  return ids;
}

}  // namespace

Seat DescribeSeat(bool with_gpus) {
  Seat seat;
  *seat.mutable_host() = DescribeHost("trainer");
  OrderByCore(*seat.mutable_host()->mutable_cpus());
  if (!with_gpus) return seat;
  const bool numa = ParseCpuList(KernelFile("/sys/devices/system/node/has_cpu")).size() > 1;
  for (const std::string& bus_id : GpuBusIds()) {
    Seat::Gpu& gpu = *seat.add_gpus();
    gpu.set_bus_id(bus_id);
    // It is -1 where the firmware does not say, which names no folder.
    const std::string node = KernelFile("/sys/bus/pci/devices/" + bus_id + "/numa_node");
    const std::vector<uint32_t> near =
        ParseCpuList(KernelFile("/sys/devices/system/node/node" + node + "/cpulist"));
    if (numa) gpu.mutable_near_cpus()->Add(near.begin(), near.end());
  }
  return seat;
}

}  // namespace feedbench
