#include "pipeline/dataset/block_shuffle.h"

#include <algorithm>

#include "pipeline/random.h"

namespace feedbench::pipeline {
namespace {

// Reading through a longer gap costs more than another request does.
constexpr uint64_t kMaxGapBytes = 256 << 10;

// The last of `items`, which are in order, that starts at or before `position`.
template <typename Items, typename Start = std::identity>
size_t Holder(const Items& items, uint64_t position, Start start = {}) {
  return std::ranges::upper_bound(items, position, {}, start) - items.begin() - 1;
}

}  // namespace

BlockSettings::BlockSettings(const Recipe& recipe)
    : lanes(recipe.lanes() > 0 ? recipe.lanes() : 4),
      window_bytes(recipe.window_bytes() > 0 ? recipe.window_bytes() : 16 << 20),
      block_bytes(recipe.block_bytes() > 0 ? recipe.block_bytes() : 4 << 20) {
  if (recipe.shuffle()) return;
  lanes = 1;
  window_bytes = block_bytes;
}

std::vector<Block> CutIntoBlocks(const Dataset& dataset, uint64_t block_bytes) {
  std::vector<Block> blocks;
  for (uint32_t id = 0; id < dataset.size(); ++id) {
    const Sample& sample = dataset.sample(id);
    const Sample& last = dataset.sample(std::max(id, 1U) - 1);
    const uint64_t end = sample.offset + sample.length;
    // Hard links share their bytes, and no other samples overlap.
    const bool follows = id > 0 && sample.object == last.object && sample.offset >= last.offset &&
                         end >= last.offset + last.length;
    const bool joins =
        follows && (dataset.index->IsCompressed(sample.object) ||
                    (sample.offset <= last.offset + last.length + kMaxGapBytes &&
                     end - dataset.sample(blocks.back().first).offset <= block_bytes));
    if (!joins) blocks.push_back({id, 0});
    ++blocks.back().count;
  }
  return blocks;
}

uint64_t BlockSpan(const Dataset& dataset, const Block& block) {
  const Sample& last = dataset.sample(block.first + block.count - 1);
  const bool compressed = dataset.index->IsCompressed(last.object);
  return last.offset + last.length - (compressed ? 0 : dataset.sample(block.first).offset);
}

BlockShuffle::BlockShuffle(const Dataset& dataset, const Recipe& recipe)
    : dataset_(dataset),
      recipe_(recipe),
      schedule_(dataset.size(), recipe),
      settings_(recipe),
      blocks_(CutIntoBlocks(dataset, settings_.block_bytes)) {}

std::vector<BlockShuffle::Pick> BlockShuffle::Picks(uint64_t step) {
  const uint64_t epoch = schedule_.Epoch(step);
  if (epoch_ != epoch) LayOut(epoch);
  const uint32_t lane = Lane(step);
  const LaneLayout& layout = lanes_[lane];
  const uint64_t key = DeriveSeed({recipe_.seed(), epoch, recipe_.rank(), lane});
  uint64_t position = step % schedule_.steps_per_epoch() / settings_.lanes * recipe_.batch_size();
  std::vector<Pick> picks(schedule_.Size(step), padding_);
  for (Pick& pick : picks) {
    if (position < layout.window_starts.back()) {
      const size_t window = Holder(layout.window_starts, position);
      const uint64_t start = layout.window_starts[window];
      const uint64_t size = layout.window_starts[window + 1] - start;
      const uint64_t place =
          recipe_.shuffle() ? start + Permuted(position - start, size, DeriveSeed({key, window}))
                            : position;
      const Piece& piece = layout.pieces[Holder(layout.pieces, place, &Piece::position)];
      pick = {piece.part.first + place - piece.position, 0, piece.part, piece.block, piece.window};
    }
    pick.seed = DeriveSeed({key, position++, 0});
  }
  return picks;
}

void BlockShuffle::LayOut(uint64_t epoch) {
  epoch_ = epoch;
  std::vector<Block> order(blocks_.size());
  std::vector<uint64_t> starts = {0};
  const uint64_t key = DeriveSeed({recipe_.seed(), epoch});
  for (size_t i = 0; i < order.size(); ++i) {
    order[i] = blocks_[recipe_.shuffle() ? Permuted(i, order.size(), key) : i];
    starts.push_back(starts.back() + order[i].count);
  }

  const uint64_t ranks = std::max(recipe_.ranks(), 1U);
  const auto rank_start = [&, samples = uint64_t{dataset_.size()}](uint64_t rank) {
    return samples / ranks * rank + std::min(rank, samples % ranks);
  };
  std::vector<uint64_t> owed(settings_.lanes);
  for (uint64_t step = 0; step < schedule_.steps_per_epoch(); ++step) {
    owed[Lane(step)] += schedule_.Size(step) - schedule_.Padding(step);
  }
  uint64_t begin = rank_start(recipe_.rank());
  lanes_.clear();
  for (uint64_t lane = 0; lane < settings_.lanes; begin += owed[lane++]) {
    // First windows of different sizes keep the lanes from all needing their next at once.
    lanes_.push_back(Stretch(order, starts, begin, begin + owed[lane],
                             settings_.window_bytes * (lane + 1) / settings_.lanes));
  }

  // The rank's own last sample, or if it has none, an earlier rank's.
  const Piece last = Stretch(order, starts, begin - 1, begin, 0).pieces.front();
  padding_ = {last.part.first, 0, last.part, last.block, UINT32_MAX};
}

BlockShuffle::LaneLayout BlockShuffle::Stretch(const std::vector<Block>& order,
                                               const std::vector<uint64_t>& starts, uint64_t begin,
                                               uint64_t end, uint64_t first_window_bytes) const {
  LaneLayout layout;
  uint64_t room = 0;
  for (uint64_t at = begin; at < end;) {
    const size_t i = Holder(starts, at);
    const Block part{static_cast<uint32_t>(order[i].first + at - starts[i]),
                     static_cast<uint32_t>(std::min(end, starts[i + 1]) - at)};
    const uint64_t bytes = BlockSpan(dataset_, part);
    if (layout.pieces.empty() || bytes > room) {
      room = layout.pieces.empty() ? first_window_bytes : settings_.window_bytes;
      layout.window_starts.push_back(at - begin);
    }
    room -= std::min(room, bytes);
    layout.pieces.push_back(
        {part, order[i], at - begin, static_cast<uint32_t>(layout.window_starts.size() - 1)});
    at += part.count;
  }
  layout.window_starts.push_back(end - begin);
  return layout;
}

}  // namespace feedbench::pipeline
