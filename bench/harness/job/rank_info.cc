#include "bench/harness/job/rank_info.h"

#include <algorithm>
#include <array>
#include <map>

#include "common/machine.h"
#include "common/shared_library.h"
#include "common/text.h"

namespace feedbench::bench {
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
void AddGpus(RankInfo& info) {
  constexpr int kComputeMode = 20;
  constexpr int kExclusiveProcess = 3;
  const SharedLibrary driver("libcuda.so.1");
  if (!driver.Call("cuInit", 0U)) return;
  std::array<char, 32> id{};
  for (int device = 0; driver.Call("cuDeviceGet", &device, info.gpus_size()) &&
                       driver.Call("cuDeviceGetPCIBusId", id.data(), int{id.size()}, device);) {
    RankInfo::Gpu& gpu = *info.add_gpus();
    gpu.set_bus_id(Lowercase(id.data()));
    int mode = 0;
    driver.Call("cuDeviceGetAttribute", &mode, kComputeMode, device);
    gpu.set_exclusive(mode == kExclusiveProcess);
  }
}

}  // namespace

RankInfo DescribeRank(bool with_gpus) {
  RankInfo info;
  *info.mutable_host() = DescribeHost("trainer");
  OrderByCore(*info.mutable_host()->mutable_cpus());
  if (!with_gpus) return info;
  AddGpus(info);
  if (ParseCpuList(KernelFile("/sys/devices/system/node/has_cpu")).size() < 2) return info;
  for (RankInfo::Gpu& gpu : *info.mutable_gpus()) {
    // It is -1 where the firmware does not say, which names no folder.
    const std::string node = KernelFile("/sys/bus/pci/devices/" + gpu.bus_id() + "/numa_node");
    const std::vector<uint32_t> near =
        ParseCpuList(KernelFile("/sys/devices/system/node/node" + node + "/cpulist"));
    gpu.mutable_near_cpus()->Add(near.begin(), near.end());
  }
  return info;
}

}  // namespace feedbench::bench
