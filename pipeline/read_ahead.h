#pragma once

#include <cstdint>
#include <deque>
#include <optional>

#include "common/clock.h"
#include "common/memory_budget.h"

namespace feedbench {

// Bounds the bytes of the batches that are being read, or are read and wait for credit.
//
// If it sizes itself, it grows after each round of its batches in which one was late and the store
// was left idle. So it follows the reads in flight and the spread of their times, and stops once it
// keeps the store busy or the consumer fed.
class ReadAhead {
 public:
  // `bytes` are taken to be paid for. For each byte of growth it claims `memory_per_byte`. With no
  // budget it never grows.
  ReadAhead(uint64_t bytes, MemoryBudget* budget, double memory_per_byte);

  uint64_t bytes() const { return bytes_; }
  bool out_of_memory() const { return out_of_memory_; }
  // It has just grown, or will at the end of this round.
  bool growing() const;

  // One batch always fits, however large.
  bool Fits(uint64_t cost) const { return costs_.empty() || held_ + cost <= bytes_; }
  void Add(uint64_t cost);

  // The oldest batch has left. `bytes_in_flight` are what the store's reads have room for.
  void Remove(uint64_t bytes_in_flight);

  // For this long, the consumer was waiting or not, and the store was idle for want of room here.
  void Observe(Duration time, bool late, bool idle);

  // As far as the budget allows. It never shrinks.
  void GrowTo(uint64_t bytes);

 private:
  struct Round {
    size_t batches = 0;
    Duration length{};
    Duration late{};
    Duration idle{};
    // Both at once.
    Duration blocked{};
  };

  bool TooSmall() const;

  const uint64_t paid_;
  const double memory_per_byte_;
  std::optional<MemoryBudget::Claim> claim_;
  uint64_t bytes_;
  bool out_of_memory_ = false;
  bool grew_ = false;

  std::deque<uint64_t> costs_;
  uint64_t held_ = 0;
  Round round_;
};

}  // namespace feedbench
