// The feed, on each kind of device that is there.

#include "trainer_client/feed/feed.h"

#include "bench/micro/corpus.h"

namespace feedbench::bench {
namespace {

void Push(benchmark::State& state, const std::string& device, bool floats) {
  const std::unique_ptr<trainer_client::Feed> feed = trainer_client::NewFeed({.device = device});
  const int64_t bytes = kBatchBytes * (floats ? 4 : 1);
  const Buffer buffer = feed->ring().Acquire(bytes);
  const std::span<uint8_t> payload(buffer.get(), bytes);
  feed->Push({payload, payload, floats});
  for ([[maybe_unused]] auto iteration : state) feed->Push({payload, payload, floats});
  state.SetBytesProcessed(state.iterations() * bytes);
}

}  // namespace

void AddFeedBenchmarks() {
  for (const std::string device : {"cpu", "cuda"}) {
    if (device == "cuda" && trainer_client::CudaDevices() == 0) continue;
    for (const bool floats : {false, true}) {
      const std::string name = fmt::format("Feed/{}/{}", device, floats ? "float32" : "uint8");
      benchmark::RegisterBenchmark(name.c_str(), Push, device, floats)
          ->UseRealTime()
          ->Unit(benchmark::kMicrosecond);
    }
  }
}

}  // namespace feedbench::bench
