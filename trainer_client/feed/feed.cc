#include "trainer_client/feed/feed.h"

#include <future>
#include <stdexcept>
#include <thread>
#include <vector>

#include <ATen/Context.h>
#include <ATen/ops/addcmul.h>
#include <ATen/ops/empty.h>
#include <c10/core/StreamGuard.h>
#include <torch/version.h>

#include "trainer_client/feed/aten.h"
#include "trainer_client/feed/pinned_memory.h"

namespace feedbench::trainer_client {
namespace {

// Images are normalised in rows of this many values. Rows of one pixel would not vectorise.
constexpr int64_t kRowValues = int64_t{3} * 256;
constexpr size_t kAlignment = 256;

c10::Device ChooseDevice(const FeedOptions& options) {
  const int gpus = CudaDevices();
  if (options.device.empty() ? gpus == 0 : options.device == "cpu") return c10::kCPU;
  const c10::Device named(options.device.empty() ? "cuda" : options.device);
  const int index = named.has_index() ? named.index() : options.gpu;
  if (index < gpus) return {c10::kCUDA, static_cast<c10::DeviceIndex>(index)};
  throw std::runtime_error(!c10::impl::hasDeviceGuardImpl(c10::kCUDA) ? "this libtorch has no CUDA"
                           : gpus == 0                                ? "CUDA finds no GPU"
                                       : "the number of GPUs is " + std::to_string(gpus));
}

at::Tensor ChannelRow(const Normalization& normalization,
                      float (Normalization::*of_channel)(size_t) const, c10::Device device) {
  std::vector<float> row(kRowValues);
  for (size_t i = 0; i < row.size(); ++i) row[i] = (normalization.*of_channel)(i % 3);
  return ViewOf(row.data(), row.size()).clone().to(device);
}

c10::Stream ChooseStream(c10::Device device, bool own) {
  const c10::impl::VirtualGuardImpl backend(device.type());
  return device.is_cuda() && own ? backend.getStreamFromGlobalPool(device, /*isHighPriority=*/true)
                                 : backend.getStream(device);
}

// A pool expects null, and not an exception.
BufferPool::Allocator DeviceAllocator(c10::Device device) {
  if (!device.is_cuda()) return AllocateResident;
  return [device](size_t bytes) -> Buffer {
    try {
      auto tensor = std::make_shared<at::Tensor>(
          at::empty({static_cast<int64_t>(bytes)}, at::dtype(at::kByte).device(device)));
      return {tensor, tensor->data_ptr<uint8_t>()};
    } catch (const std::exception&) {
      return nullptr;
    }
  };
}

BufferPool::Allocator RingAllocator(c10::Device device, const FeedOptions& options) {
  if (!device.is_cuda() || !options.pinned)
    return options.blank ? AllocateResident : AllocateUntouched;
  return [gpu = device.index(), bind = options.bind_near_gpu](size_t bytes) {
    const std::shared_ptr<void> near_gpu = bind ? bind() : nullptr;
    return AllocatePinned(gpu, bytes);
  };
}

// In parts, so that like a real transfer it reads its source until it is nearly over.
void CopyAtRate(std::span<const uint8_t> from, uint8_t* to, double bytes_per_second,
                Instant began) {
  constexpr size_t kParts = 8;
  for (size_t part = 1, done = 0; part <= kParts; ++part) {
    const size_t end = from.size() * part / kParts;
    std::copy(from.data() + done, from.data() + end, to + done);
    done = end;
    std::this_thread::sleep_until(began +
                                  FromSeconds(static_cast<double>(done) / bytes_per_second));
  }
}

// Copy and Convert only start their work, which is done once Await has returned.
class Device {
 public:
  explicit Device(const FeedOptions& options)
      : id_(ChooseDevice(options)),
        emulated_bytes_per_second_(id_.is_cpu() ? options.emulated_bytes_per_second : 0),
        // Before the stream: making a tensor is what starts CUDA.
        scale_(ChannelRow(options.normalization, &Normalization::Scale, id_)),
        shift_(ChannelRow(options.normalization, &Normalization::Shift, id_)),
        stream_(ChooseStream(id_, options.own_stream)) {}

  c10::Device id() const { return id_; }
  c10::Stream stream() const { return stream_; }

  void Copy(std::span<const uint8_t> from, uint8_t* to) {
    if (emulated_bytes_per_second_ > 0) {
      emulated_ =
          std::async(std::launch::async, CopyAtRate, from, to, emulated_bytes_per_second_, Now());
      return;
    }
    ViewOf(to, from.size(), id_).copy_(ViewOf(from.data(), from.size()), /*non_blocking=*/true);
  }

  void Convert(const uint8_t* from, size_t count, float* to) const {
    const at::Tensor values = ViewOf(to, count, id_).copy_(ViewOf(from, count, id_));
    const int64_t rest = values.numel() % kRowValues;
    const int64_t whole = values.numel() - rest;
    at::Tensor rows = values.narrow(0, 0, whole).view({whole / kRowValues, kRowValues});
    at::addcmul_out(rows, shift_, rows, scale_);
    if (rest == 0) return;
    at::Tensor last = values.narrow(0, whole, rest);
    at::addcmul_out(last, shift_.narrow(0, 0, rest), last, scale_.narrow(0, 0, rest));
  }

  void Await() {
    if (emulated_.valid()) emulated_.get();
    AwaitDevice(id_);
  }

 private:
  const c10::Device id_;
  const double emulated_bytes_per_second_;
  const at::Tensor scale_;
  const at::Tensor shift_;
  const c10::Stream stream_;
  std::future<void> emulated_;
};

class TorchFeed final : public Feed {
 public:
  explicit TorchFeed(const FeedOptions& options)
      : device_(options),
        ring_(RingAllocator(device_.id(), options)),
        device_buffers_(DeviceAllocator(device_.id())) {}

  std::string device() const override { return device_.id().str(); }
  BufferPool& ring() override { return ring_; }

  DeviceBatch Push(const HostBatch& batch) override {
    // libtorch's threads spin between operations, on cores that a local loader needs.
    UseThreads(1);
    const c10::StreamGuard on_stream(device_.stream());
    const size_t to_convert = batch.normalized ? 0 : batch.images.size();
    const size_t floats_offset = (batch.payload.size() + kAlignment - 1) / kAlignment * kAlignment;
    DeviceBatch fed{device_buffers_.Acquire(floats_offset + to_convert * sizeof(float))};
    if (!fed.payload) throw std::runtime_error("its memory has run out");
    const uint8_t* images = fed.payload.get() + (batch.images.data() - batch.payload.data());
    fed.images = reinterpret_cast<const float*>(images);

    const Instant began = Now();
    device_.Copy(batch.payload, fed.payload.get());
    device_.Await();
    fed.copy = Now() - began;
    if (to_convert == 0) return fed;

    auto* floats = reinterpret_cast<float*>(fed.payload.get() + floats_offset);
    device_.Convert(images, to_convert, floats);
    device_.Await();
    fed.conversion = Now() - began - fed.copy;
    fed.images = floats;
    return fed;
  }

 private:
  Device device_;
  BufferPool ring_;
  BufferPool device_buffers_;
};

}  // namespace

std::unique_ptr<Feed> NewFeed(const FeedOptions& options) {
  return std::make_unique<TorchFeed>(options);
}

int CudaDevices() {
  if (!c10::impl::hasDeviceGuardImpl(c10::kCUDA)) return 0;
  return c10::impl::VirtualGuardImpl(c10::kCUDA).deviceCount();
}

void ReleaseCachedMemory() {
#if TORCH_VERSION_MAJOR * 100 + TORCH_VERSION_MINOR >= 209
  if (CudaDevices() > 0) at::accelerator::emptyCache();
#endif
}

}  // namespace feedbench::trainer_client
