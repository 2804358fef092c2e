// NCCL through its C interface, which needs no CUDA toolkit to build. The library is the one that
// libtorch has loaded, or else the host's.

#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

namespace feedbench::trainer_client {

// One rank's communicator, on the thread's current GPU. Its calls throw NCCL's own message.
class Nccl {
 public:
  struct UniqueId {
    std::array<uint8_t, 128> bytes;
  };

  // Such as 22705 for 2.27.5. 0 if there is no NCCL, or one too old to average.
  static int Version();

  // Rank 0 makes it, and gives it to the others.
  static UniqueId NewId();

  // Returns once every rank has joined.
  Nccl(const UniqueId& id, int rank, int ranks);
  Nccl(const Nccl&) = delete;
  ~Nccl();

  // In place. It is only queued, on CUDA's default stream.
  void Average(float* values, size_t count) const;

 private:
  void* communicator_ = nullptr;
};

}  // namespace feedbench::trainer_client
