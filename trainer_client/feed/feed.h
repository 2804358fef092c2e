// From a host buffer to a normalised tensor on the device. This folder needs libtorch and nothing
// else, and reports failures as libtorch does: by throwing.

#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <string>

#include "common/buffer_pool.h"
#include "common/clock.h"
#include "common/normalization.h"

namespace feedbench::trainer_client {

struct FeedOptions {
  // "cpu", "cuda" or "cuda:N". Empty means CUDA where there is a usable GPU, and otherwise the CPU.
  std::string device;
  // The GPU to take if `device` names none.
  int gpu = 0;
  // These two are turned off only to show what they are worth.
  bool pinned = true;
  bool own_stream = true;
  // The ring's buffers may be fed without having been written, so their pages must exist.
  bool blank = true;
  // If set, the CPU stands in for a device whose copies are asynchronous, and no faster than this.
  double emulated_bytes_per_second = 0;
  Normalization normalization;
  // If set, it keeps the calling thread near the GPU for as long as its result lives.
  std::function<std::shared_ptr<void>()> bind_near_gpu;
};

struct HostBatch {
  // All of the batch's tensors, in a buffer from the feed's ring.
  std::span<uint8_t> payload;
  // The RGB images among them. Opaque records have none, and are only copied.
  std::span<uint8_t> images;
  // They are normalised floats already, and not bytes.
  bool normalized = false;
};

// Its memory is not reused while it lives, so a step holds it until the step has ended.
struct DeviceBatch {
  // A copy of the payload, in the device's memory.
  Buffer payload;
  // Normalised, channels last, in the same allocation.
  const float* images = nullptr;
  // Each until the device had finished it. The second is 0 if there was nothing to convert.
  Duration copy{};
  Duration conversion{};
};

class Feed {
 public:
  virtual ~Feed() = default;

  // Such as "cuda:0".
  virtual std::string device() const = 0;

  // The buffers that batches should be received into: pinned, if the device is a GPU.
  virtual BufferPool& ring() = 0;

  // Copies, converts and normalises on the feed's own stream, so that the work overlaps a step on
  // another. Returns when the device has finished; the host buffer may then be reused.
  // One thread calls at a time.
  virtual DeviceBatch Push(const HostBatch& batch) = 0;
};

std::unique_ptr<Feed> NewFeed(const FeedOptions& options);

int CudaDevices();
// libtorch keeps the GPU memory that was freed, which another process may need.
void ReleaseCachedMemory();

}  // namespace feedbench::trainer_client
