// NCCL's C interface, written from its documentation, for two ranks that are threads of one process
// and have their values in host memory.

#include <algorithm>
#include <array>
#include <barrier>
#include <cstddef>
#include <vector>

namespace {

constexpr int kInvalidArgument = 4;
constexpr int kFloat32 = 7;
constexpr int kAverage = 4;

struct World {
  std::barrier<> meeting{2};
  std::array<const float*, 2> values{};
};

World& TheWorld() {
  static World world;
  return world;
}

}  // namespace

struct UniqueId {
  std::array<char, 128> internal;
};

extern "C" {

int ncclGetVersion(int* version) {
  *version = 22705;
  return 0;
}

const char* ncclGetErrorString(int result) {
  return result == kInvalidArgument ? "invalid argument" : "no error";
}

int ncclGetUniqueId(UniqueId* id) {
  id->internal.fill('i');
  return 0;
}

int ncclCommInitRank(void** communicator, int ranks, UniqueId id, int rank) {
  if (ranks != 2 || rank >= 2 || std::ranges::count(id.internal, 'i') != 128)
    return kInvalidArgument;
  *communicator = &TheWorld().values.at(rank);
  return 0;
}

int ncclCommAbort(void* /*communicator*/) { return 0; }

int ncclAllReduce(const void* from, void* to, size_t count, int type, int operation,
                  void* communicator, void* /*stream*/) {
  if (type != kFloat32 || operation != kAverage) return kInvalidArgument;
  World& world = TheWorld();
  *static_cast<const float**>(communicator) = static_cast<const float*>(from);
  world.meeting.arrive_and_wait();
  std::vector<float> means(count);
  for (size_t i = 0; i < count; ++i) means[i] = (world.values[0][i] + world.values[1][i]) / 2;
  world.meeting.arrive_and_wait();
  std::ranges::copy(means, static_cast<float*>(to));
  return 0;
}
}
