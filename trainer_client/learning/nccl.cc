#include "trainer_client/learning/nccl.h"

#include <stdexcept>
#include <string>

#include "common/shared_library.h"

namespace feedbench::trainer_client {
namespace {

// As nccl.h has numbered them since 2.10.
constexpr int kFirstNcclWithAverage = 21000;
constexpr int kNcclFloat32 = 7;
constexpr int kNcclAverage = 4;

const SharedLibrary& NcclLibrary() {
  static const SharedLibrary library("libnccl.so.2");
  return library;
}

template <typename... Arguments>
void CallNccl(const char* name, Arguments... arguments) {
  const int result = NcclLibrary().Find<int(Arguments...)>(name)(arguments...);
  if (result == 0) return;
  throw std::runtime_error(std::string(name) + ": " +
                           NcclLibrary().Find<const char*(int)>("ncclGetErrorString")(result));
}

}  // namespace

int Nccl::Version() {
  int version = 0;
  NcclLibrary().Call("ncclGetVersion", &version);
  return version >= kFirstNcclWithAverage ? version : 0;
}

Nccl::UniqueId Nccl::NewId() {
  UniqueId id{};
  CallNccl("ncclGetUniqueId", &id);
  return id;
}

Nccl::Nccl(const UniqueId& id, int rank, int ranks) {
  CallNccl("ncclCommInitRank", &communicator_, ranks, id, rank);
}

// Destroying it in the ordinary way would wait for ranks that may have ended.
Nccl::~Nccl() { NcclLibrary().Call("ncclCommAbort", communicator_); }

void Nccl::Average(float* values, size_t count) const {
  void* const default_stream = nullptr;
  CallNccl("ncclAllReduce", static_cast<const void*>(values), static_cast<void*>(values), count,
           kNcclFloat32, kNcclAverage, communicator_, default_stream);
}

}  // namespace feedbench::trainer_client
