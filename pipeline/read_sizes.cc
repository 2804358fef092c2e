#include "pipeline/read_sizes.h"

#include <algorithm>

#include "common/capacity.h"
#include "pipeline/batch.h"
#include "pipeline/dataset/block_shuffle.h"

namespace feedbench::pipeline {
namespace {

// Reads share the path to the store, so with more at the start, a slow one would keep the first
// batch waiting for long.
constexpr uint64_t kFirstBytesInFlight = 64 << 20;
// Stands for what a batch takes besides its buffer.
constexpr uint64_t kLeastBufferBytes = 4 << 10;

// Unpacked. 0 if no shard is compressed.
uint64_t LargestCompressedShard(const Dataset& dataset) {
  uint64_t largest = 0;
  for (uint32_t id = 0; dataset.summary.compressed_shards() > 0 && id < dataset.size(); ++id) {
    const Sample& sample = dataset.sample(id);
    if (dataset.index->IsCompressed(sample.object))
      largest = std::max(largest, sample.offset + sample.length);
  }
  return largest;
}

}  // namespace

uint64_t UsualBufferBytes(const DatasetSummary& dataset, const Recipe& recipe) {
  constexpr double kSpread = 4.0 / 3;
  const double mean =
      dataset.bytes() / dataset.samples() * std::min(recipe.batch_size(), dataset.samples());
  return std::clamp<uint64_t>(static_cast<uint64_t>(kSpread * mean), kLeastBufferBytes,
                              kMaxBatchBytes);
}

uint64_t UsualReadBytes(const DatasetSummary& dataset, const Recipe& recipe) {
  double bytes = dataset.bytes() / dataset.samples();
  if (dataset.shards() > 0) {
    const auto block = static_cast<double>(BlockSettings(recipe).block_bytes);
    const double shard = dataset.bytes() / dataset.shards();
    bytes = dataset.compressed_shards() > 0 ? shard : std::max(bytes, std::min(block, shard));
  }
  const uint64_t least = 1 + kLeastBufferBytes / std::max(recipe.batch_size(), 1U);
  return std::clamp<uint64_t>(static_cast<uint64_t>(bytes), least, kRangeBytes);
}

uint32_t FirstReadsInFlight(const DatasetSummary& dataset, const Recipe& recipe) {
  return std::min<uint64_t>(DefaultReadsInFlight(dataset.store()),
                            kFirstBytesInFlight / UsualReadBytes(dataset, recipe));
}

uint64_t FirstReadAheadBytes(const DatasetSummary& dataset, const BatchSpec& spec) {
  if (spec.read_ahead_bytes() > 0) return spec.read_ahead_bytes();
  const Recipe& recipe = spec.recipe();
  const uint64_t batch = UsualBufferBytes(dataset, recipe);
  const uint64_t reads =
      spec.reads_in_flight() > 0 ? spec.reads_in_flight() : FirstReadsInFlight(dataset, recipe);
  const uint64_t ample = 4 * std::max(batch, reads * UsualReadBytes(dataset, recipe));
  return std::max(
      {std::min(ample, kFirstBytesInFlight), 2 * batch, spec.initial_read_ahead_bytes()});
}

uint32_t BatchesAhead(uint64_t read_ahead_bytes, uint64_t usual_buffer_bytes) {
  return std::min<uint64_t>(2 * (1 + read_ahead_bytes / usual_buffer_bytes), kMostPrefetch / 2);
}

uint64_t LeastReadAheadBytes(const Dataset& dataset, const BatchSpec& spec) {
  return std::max(spec.read_ahead_bytes() > 0 ? spec.read_ahead_bytes()
                                              : UsualBufferBytes(dataset.summary, spec.recipe()),
                  2 * LargestCompressedShard(dataset));
}

uint64_t LeastReadingMemory(const Dataset& dataset, const BatchSpec& spec) {
  const auto ahead = static_cast<uint64_t>(MemoryPerByteAhead(dataset.summary) *
                                           static_cast<double>(LeastReadAheadBytes(dataset, spec)));
  if (!dataset.index->sharded) return ahead;
  const BlockSettings settings(spec.recipe());
  const auto window = std::min(std::max(settings.window_bytes, settings.block_bytes),
                               static_cast<uint64_t>(2 * dataset.summary.bytes()));
  return ahead + settings.lanes * std::max(window, LargestCompressedShard(dataset));
}

}  // namespace feedbench::pipeline
