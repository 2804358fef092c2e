#pragma once

#include <cstdint>
#include <vector>

#include "pipeline/dataset/dataset.h"
#include "pipeline/dataset/schedule.h"

namespace feedbench::pipeline {

// A recipe's settings for shards, with the defaults filled in. Unshuffled, there is one lane.
struct BlockSettings {
  explicit BlockSettings(const Recipe& recipe);

  uint32_t lanes;
  uint64_t window_bytes;
  uint64_t block_bytes;
};

// Samples with consecutive ids, which one read brings.
struct Block {
  auto operator<=>(const Block&) const = default;

  uint32_t first = 0;
  uint32_t count = 0;
};

// Up to `block_bytes` each, with no long gap inside, except that a compressed shard is one block.
std::vector<Block> CutIntoBlocks(const Dataset& dataset, uint64_t block_bytes);

// From a block's first byte to its last, once decompressed.
uint64_t BlockSpan(const Dataset& dataset, const Block& block);

// Which samples make up each of a rank's batches, when they are read by the block. Like Schedule,
// whose sizes and padding it keeps, it is a pure function of the step.
//
// An epoch's shuffled blocks are laid end to end, and cut into one stretch for each rank and then
// for each of its lanes, of exactly the samples that these owe. Batches take the lanes in turn. A
// lane goes through its stretch a window of blocks at a time, and shuffles the samples within each.
class BlockShuffle {
 public:
  struct Pick {
    uint64_t id;
    uint64_t seed;
    // What the lane uses of the sample's block: all, unless its stretch starts or ends there.
    Block piece;
    // The whole block.
    Block block;
    // Of the lane's windows in this epoch. Padding has one of its own.
    uint32_t window;
  };

  // The dataset must outlive it.
  BlockShuffle(const Dataset& dataset, const Recipe& recipe);

  uint32_t Lane(uint64_t step) const {
    return step % schedule_.steps_per_epoch() % settings_.lanes;
  }

  // Lays an epoch out when first asked for one of its steps.
  std::vector<Pick> Picks(uint64_t step);

 private:
  struct Piece {
    Block part;
    Block block;
    // Of its first sample in its lane.
    uint64_t position;
    uint32_t window;
  };

  struct LaneLayout {
    std::vector<Piece> pieces;
    // Where each window starts, and then where the last ends.
    std::vector<uint64_t> window_starts;
  };

  void LayOut(uint64_t epoch);
  // The pieces of the samples from `begin` to `end` of the blocks in `order`.
  LaneLayout Stretch(const std::vector<Block>& order, const std::vector<uint64_t>& starts,
                     uint64_t begin, uint64_t end, uint64_t first_window_bytes) const;

  const Dataset& dataset_;
  const Recipe recipe_;
  const Schedule schedule_;
  const BlockSettings settings_;
  const std::vector<Block> blocks_;

  std::optional<uint64_t> epoch_;
  std::vector<LaneLayout> lanes_;
  // The sample that pads this rank, if it is padded.
  Pick padding_{};
};

}  // namespace feedbench::pipeline
