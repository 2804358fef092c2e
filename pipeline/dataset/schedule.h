#pragma once

#include <cstdint>
#include <vector>

#include "protos/batch.pb.h"

namespace feedbench::pipeline {

// Where the permutation of 0 to `count` - 1 that `key` chooses sends `position`.
uint64_t Permuted(uint64_t position, uint64_t count, uint64_t key);

// Which samples make up each of a rank's batches: a pure function that needs no memory for the
// shuffle, so that any loader can make any batch at once.
//
// An epoch is a permutation of the samples, padded from its own start to a multiple of the ranks.
// Rank r takes positions r, r + ranks and so on, and cuts them into batches; the last may be short.
class Schedule {
 public:
  struct Pick {
    uint64_t id;
    // For the sample's random transforms. Depends on the seed, the epoch and the position.
    uint64_t seed;
  };

  // `samples` and the batch size must not be 0.
  Schedule(uint64_t samples, const Recipe& recipe);

  uint64_t samples() const { return samples_; }
  uint64_t steps_per_epoch() const { return (per_rank_ + batch_size_ - 1) / batch_size_; }
  uint64_t Epoch(uint64_t step) const { return step / steps_per_epoch(); }

  // Samples in the step's batch, and how many of them, at its end, are padding.
  uint64_t Size(uint64_t step) const;
  uint64_t Padding(uint64_t step) const;

  std::vector<Pick> Picks(uint64_t step) const;

 private:
  uint64_t FirstPosition(uint64_t step) const;

  uint64_t samples_;
  uint64_t batch_size_;
  uint64_t seed_;
  bool shuffle_;
  uint64_t rank_;
  uint64_t ranks_;
  uint64_t per_rank_;
};

}  // namespace feedbench::pipeline
