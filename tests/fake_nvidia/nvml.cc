// NVML's energy counter, written from its documentation, for the GPUs of the fake driver. The first
// draws 300 W. The second is too old to count.

#include <strings.h>

#include <atomic>
#include <chrono>
#include <cstdint>

namespace {

constexpr int kUninitialized = 1;
constexpr int kNotSupported = 3;
constexpr int kNotFound = 6;

std::atomic<bool>& Started() {
  static std::atomic<bool> started = false;
  return started;
}

}  // namespace

extern "C" {

int nvmlInit_v2() {
  Started() = true;
  return 0;
}

int nvmlDeviceGetHandleByPciBusId_v2(const char* bus_id, const void** device) {
  if (!Started()) return kUninitialized;
  for (const char* known : {"FFFF:A0:00.0", "FFFF:A1:00.0"}) {
    if (strcasecmp(bus_id, known) != 0) continue;
    *device = known;
    return 0;
  }
  return kNotFound;
}

int nvmlDeviceGetTotalEnergyConsumption(const void* device, unsigned long long* millijoules) {
  if (static_cast<const char*>(device)[6] != '0') return kNotSupported;
  *millijoules =
      300 * (std::chrono::steady_clock::now().time_since_epoch() / std::chrono::milliseconds(1));
  return 0;
}
}
