#pragma once

#include <string>
#include <vector>

#include <benchmark/benchmark.h>

#include "pipeline/batch.h"
#include "pipeline/dataset/dataset.h"
#include "protos/scenario.pb.h"

namespace feedbench::bench {

// What the benchmarks work on.
struct Corpus {
  // The defaults, with the data filled in.
  Scenario scenario;
  pipeline::Dataset dataset;
  // The first batches of an epoch, encoded.
  std::vector<pipeline::Batch> batches;
};

// Each file adds its own.
void AddImageBenchmarks(const Corpus& corpus);
void AddPipelineBenchmarks(const Corpus& corpus);
void AddTransportBenchmarks(const Corpus& corpus);
void AddTlsBenchmarks();
void AddLinkBenchmarks();
void AddFeedBenchmarks();

// 64 images of 224x224x3.
inline constexpr int64_t kBatchBytes = int64_t{64} * 224 * 224 * 3;
// Batches on their way through a stream.
inline constexpr uint32_t kInFlight = 4;

// Ends the benchmark with the failure, if there is one.
inline bool Failed(const Status& status, benchmark::State& state) {
  if (!status.ok()) state.SkipWithError(std::string(Message(status)).c_str());
  return !status.ok();
}

}  // namespace feedbench::bench
