#include "pipeline/dataset/schedule.h"

#include <algorithm>
#include <bit>
#include <utility>

#include "pipeline/random.h"

namespace feedbench::pipeline {
namespace {

constexpr uint64_t kFeistelRounds = 8;
// Narrower halves mix poorly.
constexpr int kLeastHalfBits = 3;

}  // namespace

Schedule::Schedule(uint64_t samples, const Recipe& recipe)
    : samples_(samples),
      batch_size_(recipe.batch_size()),
      seed_(recipe.seed()),
      shuffle_(recipe.shuffle()),
      rank_(recipe.rank()),
      ranks_(std::max(recipe.ranks(), 1U)),
      per_rank_((samples + ranks_ - 1) / ranks_) {}

uint64_t Schedule::Size(uint64_t step) const {
  return std::min(batch_size_, per_rank_ - step % steps_per_epoch() * batch_size_);
}

uint64_t Schedule::Padding(uint64_t step) const {
  return FirstPosition(step) + (Size(step) - 1) * ranks_ >= samples_ ? 1 : 0;
}

std::vector<Schedule::Pick> Schedule::Picks(uint64_t step) const {
  const uint64_t key = DeriveSeed({seed_, Epoch(step)});
  std::vector<Pick> picks(Size(step));
  uint64_t position = FirstPosition(step);
  for (Pick& pick : picks) {
    const uint64_t unpadded = position % samples_;
    pick = {shuffle_ ? Permuted(unpadded, samples_, key) : unpadded, DeriveSeed({key, position})};
    position += ranks_;
  }
  return picks;
}

uint64_t Schedule::FirstPosition(uint64_t step) const {
  return step % steps_per_epoch() * batch_size_ * ranks_ + rank_;
}

// A Feistel network permutes the next power of four; applying it until the value falls back below
// `count` permutes the rest.
uint64_t Permuted(uint64_t position, uint64_t count, uint64_t key) {
  const int half_bits = std::max(static_cast<int>(std::bit_width(count) + 1) / 2, kLeastHalfBits);
  const uint64_t mask = (uint64_t{1} << half_bits) - 1;
  do {
    uint64_t left = position >> half_bits;
    uint64_t right = position & mask;
    for (uint64_t round = 0; round < kFeistelRounds; ++round) {
      left = std::exchange(right, left ^ (Scramble(key ^ (round << 56) ^ right) & mask));
    }
    position = left << half_bits | right;
  } while (position >= count);
  return position;
}

}  // namespace feedbench::pipeline
