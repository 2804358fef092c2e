#pragma once

#include <cstdint>
#include <deque>
#include <optional>

#include "common/clock.h"
#include "common/memory_budget.h"

namespace feedbench::pipeline {

// Bounds the bytes of the batches that are being read, or are read and wait for credit.
//
// If it sizes itself, it grows after each round of its batches in which one was late and the store
// was left idle, to what goes by while the slowest batch is read. So it follows the spread of the
// replies' times, and does not grow for a store that is merely full.
class ReadAhead {
 public:
  // The same samples are first in blocks and then in batches, so each sum is bounded by itself.
  struct Cost {
    uint64_t batch_bytes = 0;
    uint64_t block_bytes = 0;
  };

  // `bytes` are taken to be paid for. For each byte of growth it claims `memory_per_byte`. With no
  // budget it never grows.
  ReadAhead(uint64_t bytes, MemoryBudget* budget, double memory_per_byte);

  uint64_t bytes() const { return bytes_; }
  bool out_of_memory() const { return out_of_memory_; }
  // It has just grown, or will at the end of this round.
  bool growing() const;

  // One batch always fits, however large.
  bool Fits(const Cost& cost) const;
  void Add(const Cost& cost);

  // The oldest batch has left. It took `reading` from its first request to its last byte.
  void Remove(Duration reading);

  // For this long, the consumer was waiting or not, and the store was idle for want of room here.
  void Observe(Duration time, bool late, bool idle);

  // As far as the budget allows. It never shrinks.
  void GrowTo(uint64_t bytes);

 private:
  struct Round {
    size_t batches = 0;
    Cost removed;
    Duration longest_reading{};
    Duration length{};
    Duration late{};
    Duration idle{};
  };

  // By this round so far. Nothing if it is large enough.
  std::optional<uint64_t> Wanted() const;

  const uint64_t paid_;
  const double memory_per_byte_;
  std::optional<MemoryBudget::Claim> claim_;
  uint64_t bytes_;
  bool out_of_memory_ = false;
  bool grew_ = false;

  std::deque<Cost> costs_;
  Cost held_;
  Round round_;
};

}  // namespace feedbench::pipeline
