#include "trainer_client/feed/feed.h"

#include <stdexcept>
#include <vector>

// Under Clang and C++20, libtorch 1.13 compiles only with this one first.
// clang-format off
#include <ATen/core/ivalue.h>
// clang-format on
#include <ATen/Parallel.h>
#include <ATen/core/Tensor.h>
#include <ATen/ops/addcmul.h>
#include <ATen/ops/empty.h>
#include <ATen/ops/from_blob.h>
#include <c10/core/StreamGuard.h>
#include <c10/core/impl/VirtualGuardImpl.h>

namespace feedbench {
namespace {

// Images are normalised in rows of this many values. Rows of one pixel would not vectorise.
constexpr int64_t kRowValues = int64_t{3} * 256;
constexpr size_t kAlignment = 256;

c10::Device ChooseDevice(const std::string& name) {
  const int gpus = Feed::CudaDevices();
  if (name.empty() ? gpus == 0 : name == "cpu") return c10::kCPU;
  const c10::DeviceIndex index =
      std::max<c10::DeviceIndex>(c10::Device(name.empty() ? "cuda" : name).index(), 0);
  if (index < gpus) return {c10::kCUDA, index};
  throw std::runtime_error(c10::impl::hasDeviceGuardImpl(c10::kCUDA)
                               ? "the number of GPUs is " + std::to_string(gpus)
                               : "this build's libtorch has no CUDA");
}

at::Tensor ChannelRow(const Normalization& normalization,
                      float (Normalization::*of_channel)(size_t) const, c10::Device device) {
  std::vector<float> row(kRowValues);
  for (size_t i = 0; i < row.size(); ++i) row[i] = (normalization.*of_channel)(i % 3);
  return at::from_blob(row.data(), {kRowValues}, at::kFloat).clone().to(device);
}

c10::Stream CopyStream(c10::Device device) {
  const c10::impl::VirtualGuardImpl backend(device.type());
  return device.is_cuda() ? backend.getStreamFromGlobalPool(device, /*isHighPriority=*/true)
                          : backend.getStream(device);
}

BufferPool::Allocator TensorAllocator(const at::TensorOptions& options) {
  return [options](size_t bytes) {
    auto tensor = std::make_shared<at::Tensor>(
        at::empty({static_cast<int64_t>(bytes)}, options.dtype(at::kByte)));
    return Buffer(tensor, tensor->data_ptr<uint8_t>());
  };
}

// Loader threads allocate from the ring, and expect null and not an exception.
Buffer AllocatePinned(size_t bytes) {
  try {
    return TensorAllocator(at::TensorOptions().pinned_memory(true))(bytes);
  } catch (const std::exception&) {
    return nullptr;
  }
}

}  // namespace

struct Feed::Device {
  at::Tensor View(void* start, size_t values, at::ScalarType type) const {
    return at::from_blob(start, {static_cast<int64_t>(values)}, at::dtype(type).device(device));
  }

  void Normalize(const at::Tensor& values) const {
    const int64_t rest = values.numel() % kRowValues;
    const int64_t whole = values.numel() - rest;
    at::Tensor rows = values.narrow(0, 0, whole).view({whole / kRowValues, kRowValues});
    at::addcmul_out(rows, shift, rows, scale);
    if (rest == 0) return;
    at::Tensor last = values.narrow(0, whole, rest);
    at::addcmul_out(last, shift.narrow(0, 0, rest), last, scale.narrow(0, 0, rest));
  }

  c10::Device device;
  Normalization normalization;
  // Before the stream: making a tensor is what starts CUDA.
  at::Tensor scale = ChannelRow(normalization, &Normalization::Scale, device);
  at::Tensor shift = ChannelRow(normalization, &Normalization::Shift, device);
  c10::Stream stream = CopyStream(device);
};

Feed::Feed(const std::string& device, const Normalization& normalization)
    : device_(new Device{ChooseDevice(device), normalization}),
      ring_(device_->device.is_cuda() ? AllocatePinned : AllocateResident),
      device_buffers_(device_->device.is_cuda() ? TensorAllocator(device_->device)
                                                : AllocateResident) {
  // libtorch's threads spin between operations, on cores that a local loader needs.
  at::set_num_threads(1);
}

Feed::~Feed() = default;

int Feed::CudaDevices() {
  if (!c10::impl::hasDeviceGuardImpl(c10::kCUDA)) return 0;
  return c10::impl::VirtualGuardImpl(c10::kCUDA).deviceCount();
}

std::string Feed::device() const { return device_->device.str(); }

DeviceBatch Feed::Push(const HostBatch& batch) {
  // The count set in the constructor reaches another thread only when that thread asks for it.
  at::internal::lazy_init_num_threads();
  const c10::StreamGuard on_copy_stream(device_->stream);
  const size_t bytes = batch.payload.size();
  const size_t to_convert = batch.normalized ? 0 : batch.images.size();
  const size_t floats_offset = (bytes + kAlignment - 1) / kAlignment * kAlignment;
  const Buffer memory = device_buffers_.Acquire(floats_offset + to_convert * sizeof(float));
  if (!memory) throw std::bad_alloc();

  const at::Tensor host =
      at::from_blob(batch.payload.data(), {static_cast<int64_t>(bytes)}, at::kByte);
  device_->View(memory.get(), bytes, at::kByte).copy_(host, /*non_blocking=*/true);
  uint8_t* images = memory.get() + (batch.images.data() - batch.payload.data());
  if (to_convert > 0) {
    const at::Tensor floats = device_->View(memory.get() + floats_offset, to_convert, at::kFloat);
    floats.copy_(device_->View(images, to_convert, at::kByte));
    device_->Normalize(floats);
    images = memory.get() + floats_offset;
  }
  if (device_->device.is_cuda()) device_->stream.synchronize();
  return {memory, reinterpret_cast<const float*>(images)};
}

}  // namespace feedbench
