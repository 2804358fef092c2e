// The feed's benchmark, which needs only libtorch: feedbench-feed-benchmark [cpu|cuda|cuda:N]
// Each time runs from the start of the copy to the device's completion.

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <exception>
#include <vector>

#include "trainer_client/feed/feed.h"

namespace feedbench {
namespace {

constexpr size_t kSampleValues = 3UL * 224 * 224;
constexpr int kWarmUps = 3;
constexpr int kRepeats = 30;

void Measure(Feed& feed, size_t batch_size, bool floats) {
  const size_t bytes = batch_size * kSampleValues * (floats ? sizeof(float) : 1);
  const Buffer buffer = feed.ring().Acquire(bytes);
  if (!buffer) throw std::bad_alloc();
  const std::span payload(buffer.get(), bytes);
  std::ranges::fill(payload, 0x3f);

  std::vector<double> seconds;
  for (int i = -kWarmUps; i < kRepeats; ++i) {
    const auto began = std::chrono::steady_clock::now();
    feed.Push({payload, payload, floats});
    const std::chrono::duration<double> took = std::chrono::steady_clock::now() - began;
    if (i >= 0) seconds.push_back(took.count());
  }
  std::ranges::sort(seconds);
  const double median = seconds[seconds.size() / 2];
  std::printf("%-8s %6zu %10.3f %8.3f %8.3f %10.0f %7.2f\n", floats ? "float32" : "uint8",
              batch_size, median * 1e3, seconds.front() * 1e3, seconds.back() * 1e3,
              static_cast<double>(batch_size) / median, static_cast<double>(bytes) / median * 1e-9);
}

}  // namespace
}  // namespace feedbench

int main(int argc, char** argv) try {
  feedbench::Feed feed(argc > 1 ? argv[1] : "");
  std::printf("feed to %s\npayload   batch  median ms   low ms  high ms  samples/s    GB/s\n",
              feed.device().c_str());
  for (const bool floats : {false, true}) {
    for (const size_t batch_size : {16, 64, 256}) feedbench::Measure(feed, batch_size, floats);
  }
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "error: %s\n", error.what());
  return 1;
}
