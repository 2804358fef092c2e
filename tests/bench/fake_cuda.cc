// As much of NVIDIA's driver as it takes to show two GPUs.

#include <cstdio>

extern "C" {

int cuInit(unsigned /*flags*/) { return 0; }

int cuDeviceGet(int* device, int ordinal) {
  constexpr int kInvalidDevice = 101;
  *device = ordinal;
  return ordinal < 2 ? 0 : kInvalidDevice;
}

int cuDeviceGetPCIBusId(char* id, int size, int device) {
  std::snprintf(id, size, "FFFF:A%d:00.0", device);
  return 0;
}
}
