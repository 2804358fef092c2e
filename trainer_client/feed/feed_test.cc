// The feed's test, which needs only libtorch: feedbench-feed-test cpu|cuda|cuda:N
// Exit status: 0 passed, 1 failed, 77 skipped because there is no GPU.

#include "trainer_client/feed/feed.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>
#include <iostream>
#include <set>
#include <vector>

#include <ATen/core/Tensor.h>
#include <ATen/ops/from_blob.h>

namespace feedbench {
namespace {

constexpr size_t kLabelBytes = 64;

template <typename T>
std::vector<T> ReadBack(const Feed& feed, const T* values, size_t count) {
  const at::Tensor host = at::from_blob(const_cast<T*>(values), {static_cast<int64_t>(count)},
                                        at::dtype<T>().device(c10::Device(feed.device())))
                              .cpu();
  return {host.data_ptr<T>(), host.data_ptr<T>() + count};
}

uint8_t Pattern(size_t index, size_t salt) {
  return static_cast<uint8_t>(index * 7 + index / 251 + salt);
}

// Pushes images and then labels, and overwrites the host buffer as soon as Push allows.
DeviceBatch PushPattern(Feed& feed, size_t values, size_t salt) {
  const Buffer buffer = feed.ring().Acquire(values + kLabelBytes);
  const std::span payload(buffer.get(), values + kLabelBytes);
  for (size_t i = 0; i < payload.size(); ++i) payload[i] = Pattern(i, salt);
  DeviceBatch batch = feed.Push({payload, payload.first(values)});
  std::ranges::fill(payload, 0);
  return batch;
}

bool HoldsPattern(const Feed& feed, const DeviceBatch& batch, size_t values, size_t salt) {
  constexpr std::array kMean = {0.485, 0.456, 0.406};
  constexpr std::array kDeviation = {0.229, 0.224, 0.225};
  const std::vector<float> images = ReadBack(feed, batch.images, values);
  for (size_t i = 0; i < values; ++i) {
    const double expected = (Pattern(i, salt) / 255.0 - kMean[i % 3]) / kDeviation[i % 3];
    if (std::abs(images[i] - expected) > 1e-5) return false;
  }
  const std::vector<uint8_t> payload = ReadBack(feed, batch.payload.get(), values + kLabelBytes);
  for (size_t i = 0; i < payload.size(); ++i) {
    if (payload[i] != Pattern(i, salt)) return false;
  }
  return true;
}

bool NormalisesImagesOfAnySize(Feed& feed) {
  return std::ranges::all_of(
      std::array<size_t, 5>{0, 1, 256, 1001, 8UL * 224 * 224}, [&](size_t pixels) {
        return HoldsPattern(feed, PushPattern(feed, 3 * pixels, 1), 3 * pixels, 1);
      });
}

bool PassesFloatsThrough(Feed& feed) {
  const std::vector<float> floats = {-2.1F, 0, 0.5F, 2.6F, 1, -1};
  const std::span payload_floats(floats);
  const Buffer buffer = feed.ring().Acquire(payload_floats.size_bytes());
  const std::span payload(buffer.get(), payload_floats.size_bytes());
  std::memcpy(payload.data(), floats.data(), payload.size());
  const DeviceBatch batch = feed.Push({payload, payload, /*normalized=*/true});
  return ReadBack(feed, batch.images, floats.size()) == floats;
}

bool LeavesAHeldBatchAloneAndReusesTheRest(Feed& feed) {
  constexpr size_t kValues = 3UL * 224 * 224;
  const DeviceBatch held = PushPattern(feed, kValues, 2);
  std::set<const uint8_t*> allocations;
  for (size_t salt = 3; salt < 20; ++salt) {
    allocations.insert(PushPattern(feed, kValues, salt).payload.get());
  }
  return allocations.size() == 1 && HoldsPattern(feed, held, kValues, 2);
}

bool PinsTheRingExactlyForAGpu(Feed& feed) {
  const Buffer buffer = feed.ring().Acquire(4096);
  const bool pinned =
      Feed::CudaDevices() > 0 && at::from_blob(buffer.get(), {1}, at::kByte).is_pinned();
  return buffer && pinned == feed.device().starts_with("cuda");
}

int TestOn(const std::string& device) {
  if (device.starts_with("cuda") && Feed::CudaDevices() == 0) {
    std::cout << "skipped: no CUDA device\n";
    return 77;
  }
  constexpr std::array<std::pair<const char*, bool (*)(Feed&)>, 4> kClaims = {{
      {"NormalisesImagesOfAnySize", NormalisesImagesOfAnySize},
      {"PassesFloatsThrough", PassesFloatsThrough},
      {"LeavesAHeldBatchAloneAndReusesTheRest", LeavesAHeldBatchAloneAndReusesTheRest},
      {"PinsTheRingExactlyForAGpu", PinsTheRingExactlyForAGpu},
  }};
  int status = 0;
  for (const auto& [name, claim] : kClaims) {
    Feed feed(device);
    const bool holds = claim(feed);
    std::cout << (holds ? "passed " : "FAILED ") << name << " on " << feed.device() << '\n';
    if (!holds) status = 1;
  }
  return status;
}

}  // namespace
}  // namespace feedbench

int main(int argc, char** argv) try {
  return feedbench::TestOn(argc > 1 ? argv[1] : "cuda");
} catch (const std::exception& error) {
  std::cerr << "error: " << error.what() << '\n';
  return 1;
}
