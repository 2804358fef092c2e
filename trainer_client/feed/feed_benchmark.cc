// The feed's benchmark, which needs only libtorch: feedbench-feed-benchmark [cpu|cuda|cuda:N]
// Each time runs to the device's completion.

#include <algorithm>
#include <cstdio>
#include <exception>
#include <vector>

#include "trainer_client/feed/feed.h"

namespace feedbench::trainer_client {
namespace {

constexpr size_t kSampleValues = 3UL * 224 * 224;
constexpr int kWarmUps = 3;
constexpr int kRepeats = 30;

double MedianSeconds(std::vector<Duration>& times) {
  std::ranges::sort(times);
  return ToSeconds(times[times.size() / 2]);
}

void Measure(const FeedOptions& options, size_t batch_size, bool floats) {
  const std::unique_ptr<Feed> feed = NewFeed(options);
  const size_t bytes = batch_size * kSampleValues * (floats ? sizeof(float) : 1);
  const Buffer buffer = feed->ring().Acquire(bytes);
  if (!buffer) throw std::bad_alloc();
  const std::span payload(buffer.get(), bytes);
  std::ranges::fill(payload, 0x3f);

  std::vector<Duration> copies;
  std::vector<Duration> conversions;
  for (int i = -kWarmUps; i < kRepeats; ++i) {
    const DeviceBatch fed = feed->Push({payload, payload, floats});
    if (i < 0) continue;
    copies.push_back(fed.copy);
    conversions.push_back(fed.conversion);
  }
  const double copy = MedianSeconds(copies);
  const double conversion = MedianSeconds(conversions);
  std::printf("%-9s %-8s %5zu %9.3f %10.2f %14.3f %10.0f\n", options.pinned ? "pinned" : "pageable",
              floats ? "float32" : "uint8", batch_size, copy * 1e3,
              static_cast<double>(bytes) / copy * 1e-9, conversion * 1e3,
              static_cast<double>(batch_size) / (copy + conversion));
}

void MeasureAll(const std::string& name) {
  const std::string device = NewFeed({.device = name})->device();
  std::printf("feed to %s, medians of %d\n", device.c_str(), kRepeats);
  std::printf("ring      payload  batch   copy ms  copy GB/s  conversion ms  samples/s\n");
  for (const bool pinned : {true, false}) {
    // Only a GPU has pinned memory.
    if (pinned && device == "cpu") continue;
    for (const bool floats : {false, true}) {
      for (const size_t batch_size : {16, 64, 256})
        Measure({.device = device, .pinned = pinned}, batch_size, floats);
    }
  }
}

}  // namespace
}  // namespace feedbench::trainer_client

int main(int argc, char** argv) try {
  feedbench::trainer_client::MeasureAll(argc > 1 ? argv[1] : "");
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "error: %s\n", error.what());
  return 1;
}
