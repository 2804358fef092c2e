#include "trainer_client/feed/self_test.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>
#include <set>
#include <stdexcept>

#include <ATen/ops/empty.h>
#include <c10/core/DeviceGuard.h>

#include "trainer_client/feed/aten.h"
#include "trainer_client/feed/feed.h"

namespace feedbench::trainer_client {
namespace {

constexpr size_t kLabelBytes = 64;

template <typename T>
std::vector<T> ReadBack(const Feed& feed, const T* values, size_t count) {
  const at::Tensor host = ViewOf(values, count, c10::Device(feed.device())).cpu();
  return {host.data_ptr<T>(), host.data_ptr<T>() + count};
}

uint8_t Pattern(size_t index, size_t salt) {
  return static_cast<uint8_t>(index * 7 + index / 251 + salt);
}

Buffer FromRing(Feed& feed, size_t bytes) {
  Buffer buffer = feed.ring().Acquire(bytes);
  if (!buffer) throw std::runtime_error(c10::str("cannot get a host buffer of ", bytes, " bytes"));
  return buffer;
}

// Pushes images and then labels, and overwrites the host buffer as soon as Push allows.
DeviceBatch PushPattern(Feed& feed, size_t values, size_t salt) {
  const Buffer buffer = FromRing(feed, values + kLabelBytes);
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

bool NormalisesImagesOfAnySize(const FeedOptions& options) {
  const std::unique_ptr<Feed> feed = NewFeed(options);
  return std::ranges::all_of(
      std::array<size_t, 5>{0, 1, 256, 1001, 8UL * 224 * 224}, [&](size_t pixels) {
        return HoldsPattern(*feed, PushPattern(*feed, 3 * pixels, 1), 3 * pixels, 1);
      });
}

bool PassesFloatsThrough(const FeedOptions& options) {
  const std::unique_ptr<Feed> feed = NewFeed(options);
  const std::vector<float> floats = {-2.1F, 0, 0.5F, 2.6F, 1, -1};
  const std::span payload_floats(floats);
  const Buffer buffer = FromRing(*feed, payload_floats.size_bytes());
  const std::span payload(buffer.get(), payload_floats.size_bytes());
  std::memcpy(payload.data(), floats.data(), payload.size());
  const DeviceBatch batch = feed->Push({payload, payload, /*normalized=*/true});
  return ReadBack(*feed, batch.images, floats.size()) == floats;
}

bool LeavesAHeldBatchAloneAndReusesTheRest(const FeedOptions& options) {
  const std::unique_ptr<Feed> feed = NewFeed(options);
  constexpr size_t kValues = 3UL * 224 * 224;
  const DeviceBatch held = PushPattern(*feed, kValues, 2);
  std::set<const uint8_t*> allocations;
  for (size_t salt = 3; salt < 20; ++salt) {
    allocations.insert(PushPattern(*feed, kValues, salt).payload.get());
  }
  return allocations.size() == 1 && HoldsPattern(*feed, held, kValues, 2);
}

bool PinsTheRingExactlyForAGpu(const FeedOptions& options) {
  const std::unique_ptr<Feed> feed = NewFeed(options);
  const Buffer buffer = FromRing(*feed, 4096);
  const bool pinned = CudaDevices() > 0 && ViewOf(buffer.get(), 1).is_pinned();
  return pinned == (options.pinned && feed->device().starts_with("cuda"));
}

// Starting a copy takes microseconds. No bus carries a terabyte a second, and no GPU converts ten.
bool TimesEachPartToItsCompletion(const FeedOptions& options) {
  const bool emulated = options.emulated_bytes_per_second > 0;
  const size_t values = options.device == "cpu" ? 3 << 20 : 3 << 27;
  const std::unique_ptr<Feed> feed = NewFeed(options);
  PushPattern(*feed, values, 0);
  const DeviceBatch batch = PushPattern(*feed, values, 1);
  const auto bytes = static_cast<double>(values);
  return ToSeconds(batch.copy) >= bytes / (emulated ? options.emulated_bytes_per_second : 1e12) &&
         ToSeconds(batch.conversion) >= bytes * sizeof(float) / 1e13;
}

}  // namespace

std::vector<FeedTestResult> TestFeed(const std::string& device) {
  constexpr std::array<std::pair<const char*, bool (*)(const FeedOptions&)>, 5> kClaims = {{
      {"NormalisesImagesOfAnySize", NormalisesImagesOfAnySize},
      {"PassesFloatsThrough", PassesFloatsThrough},
      {"LeavesAHeldBatchAloneAndReusesTheRest", LeavesAHeldBatchAloneAndReusesTheRest},
      {"PinsTheRingExactlyForAGpu", PinsTheRingExactlyForAGpu},
      {"TimesEachPartToItsCompletion", TimesEachPartToItsCompletion},
  }};
  std::vector<std::pair<const char*, FeedOptions>> variants = {
      {"overlapped", {.device = device}},
      {"pageable", {.device = device, .pinned = false}},
      {"synchronous", {.device = device, .own_stream = false}}};
  if (device == "cpu")
    variants.push_back({"slow copy", {.device = device, .emulated_bytes_per_second = 50e6}});
  std::vector<FeedTestResult> claims;
  for (const auto& [variant, options] : variants) {
    for (const auto& [name, claim] : kClaims)
      claims.push_back({std::string(name) + ", " + variant, claim(options)});
  }
  return claims;
}

FeedOverCopy CompareFeedWithCopy(const std::string& device) {
  constexpr int64_t kBytes = int64_t{256} * 224 * 224 * 3;
  constexpr int kRounds = 9;
  const std::unique_ptr<Feed> feed = NewFeed({.device = device});
  const c10::Device id(feed->device());
  const c10::DeviceGuard on_device(id);
  const int batches = id.is_cuda() ? 100 : 4;
  const Buffer buffer = FromRing(*feed, kBytes);
  const std::span payload(buffer.get(), kBytes);
  // The same memory, since another buffer might lie on another NUMA node.
  const at::Tensor from = ViewOf(payload.data(), payload.size());
  const at::Tensor to = at::empty({kBytes}, at::dtype(at::kByte).device(id));
  std::ranges::fill(payload, 0x3f);
  // As the feed does on the CPU.
  UseThreads(1);

  const auto seconds = [&](const auto& one_batch) {
    const Instant began = Now();
    for (int batch = 0; batch < batches; ++batch) one_batch();
    AwaitDevice(id);
    return ToSeconds(Now() - began);
  };
  FeedOverCopy ratios;
  // Round 0 only warms up.
  for (int round = 0; round <= kRounds; ++round) {
    const double copying = seconds([&] { feed->Push({payload, payload.first(0)}); });
    const double bare = seconds([&] { to.copy_(from, /*non_blocking=*/true); });
    const double normalizing = seconds([&] { feed->Push({payload, payload}); });
    if (round == 0) continue;
    ratios.copying.push_back(bare / copying);
    ratios.also_normalizing.push_back(bare / normalizing);
  }
  return ratios;
}

}  // namespace feedbench::trainer_client
