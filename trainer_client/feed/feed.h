// From a host buffer to a normalised tensor on the device. This folder needs libtorch and nothing
// else, and reports failures as libtorch does: by throwing.

#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>

#include "common/buffer_pool.h"
#include "common/normalization.h"

namespace feedbench {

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
};

class Feed {
 public:
  // "cpu", "cuda" or "cuda:N". Empty means CUDA where there is a usable GPU, and otherwise the CPU.
  explicit Feed(const std::string& device, const Normalization& normalization = {});
  ~Feed();

  static int CudaDevices();

  // Such as "cuda:0".
  std::string device() const;

  // The buffers that batches should be received into: pinned, if the device is a GPU.
  BufferPool& ring() { return ring_; }

  // Copies, converts and normalises on the feed's own stream, so that the work overlaps a step on
  // another. Returns when the device has finished; the host buffer may then be reused.
  // One thread calls at a time.
  DeviceBatch Push(const HostBatch& batch);

 private:
  struct Device;

  std::unique_ptr<Device> device_;
  BufferPool ring_;
  BufferPool device_buffers_;
};

}  // namespace feedbench
