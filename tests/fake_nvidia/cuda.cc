// As much of NVIDIA's driver as it takes to show two GPUs and to pin memory, written from its
// documentation. FAKE_CUDA_MODE is their compute mode.

#include <atomic>
#include <cstdio>
#include <cstdlib>
#include <map>
#include <mutex>

namespace {

constexpr int kInvalidValue = 1;
constexpr int kInvalidDevice = 101;
constexpr int kInvalidContext = 201;

struct Driver {
  std::atomic<int> retained = 0;
  std::mutex mutex;
  std::map<void*, size_t> pinned;
};

Driver& TheDriver() {
  static Driver driver;
  return driver;
}

int& PushedContexts() {
  thread_local int count = 0;
  return count;
}

}  // namespace

extern "C" {

int cuInit(unsigned /*flags*/) { return 0; }

int cuDriverGetVersion(int* version) {
  *version = 12040;
  return 0;
}

int cuDeviceGet(int* device, int ordinal) {
  *device = ordinal;
  return ordinal < 2 ? 0 : kInvalidDevice;
}

int cuDeviceGetPCIBusId(char* id, int size, int device) {
  std::snprintf(id, size, "FFFF:A%d:00.0", device);
  return 0;
}

int cuDeviceGetAttribute(int* value, int attribute, int /*device*/) {
  constexpr int kComputeMode = 20;
  const char* mode = std::getenv("FAKE_CUDA_MODE");
  *value = mode != nullptr ? std::atoi(mode) : 0;
  return attribute == kComputeMode ? 0 : kInvalidValue;
}

int cuDevicePrimaryCtxRetain(void** context, int /*device*/) {
  *context = &TheDriver();
  ++TheDriver().retained;
  return 0;
}

int cuDevicePrimaryCtxRelease_v2(int /*device*/) {
  return --TheDriver().retained >= 0 ? 0 : kInvalidContext;
}

int cuCtxPushCurrent_v2(void* context) {
  if (context != &TheDriver()) return kInvalidContext;
  ++PushedContexts();
  return 0;
}

int cuCtxPopCurrent_v2(void** /*context*/) { return --PushedContexts() >= 0 ? 0 : kInvalidContext; }

int cuMemHostAlloc(void** memory, size_t bytes, unsigned /*flags*/) {
  if (PushedContexts() == 0) return kInvalidContext;
  const std::scoped_lock lock(TheDriver().mutex);
  TheDriver().pinned[*memory = std::malloc(bytes)] = bytes;
  return 0;
}

int cuMemFreeHost(void* memory) {
  if (PushedContexts() == 0) return kInvalidContext;
  const std::scoped_lock lock(TheDriver().mutex);
  TheDriver().pinned.erase(memory);
  std::free(memory);
  return 0;
}

// These two are the fake's own.
size_t FakePinnedBytes() {
  const std::scoped_lock lock(TheDriver().mutex);
  size_t sum = 0;
  for (const auto& [memory, bytes] : TheDriver().pinned) sum += bytes;
  return sum;
}

int FakeContextsHeld() { return TheDriver().retained + PushedContexts(); }
}
