#include "pipeline/read_ahead.h"

#include <algorithm>
#include <cmath>

#include "common/capacity.h"

namespace feedbench {
namespace {

constexpr Duration kShortestRoundOfBatches = std::chrono::milliseconds(10);
constexpr double kNotableLateness = 0.05;
constexpr double kNotableIdleness = 0.1;

}  // namespace

ReadAhead::ReadAhead(uint64_t bytes, MemoryBudget* budget, double memory_per_byte)
    : paid_(bytes), memory_per_byte_(memory_per_byte), bytes_(bytes) {
  if (budget != nullptr) claim_.emplace(*budget, kReadAheadShare);
}

bool ReadAhead::growing() const { return claim_ && !out_of_memory_ && (grew_ || TooSmall()); }

void ReadAhead::Add(uint64_t cost) { held_ += costs_.emplace_back(cost); }

void ReadAhead::Remove(uint64_t bytes_in_flight) {
  const size_t batches = costs_.size();
  held_ -= costs_.front();
  costs_.pop_front();
  if (++round_.batches < batches || round_.length < kShortestRoundOfBatches) return;
  grew_ = TooSmall();
  round_ = {};
  // Faster while it is far from filling the reads in flight.
  const auto filling = static_cast<uint64_t>(kHeadroom * static_cast<double>(bytes_in_flight));
  if (grew_) GrowTo(std::clamp(filling, 3 * bytes_ / 2, 4 * bytes_));
}

void ReadAhead::Observe(Duration time, bool late, bool idle) {
  round_.length += time;
  if (late) round_.late += time;
  if (idle) round_.idle += time;
}

void ReadAhead::GrowTo(uint64_t bytes) {
  if (!claim_ || bytes <= bytes_) return;
  const auto wanted =
      static_cast<uint64_t>(std::ceil(static_cast<double>(bytes - paid_) * memory_per_byte_));
  const uint64_t claimed = claim_->GrowTowards(wanted);
  out_of_memory_ = claimed < wanted;
  bytes_ = paid_ + static_cast<uint64_t>(static_cast<double>(claimed) / memory_per_byte_);
}

bool ReadAhead::TooSmall() const {
  return round_.late > kNotableLateness * round_.length &&
         round_.idle > kNotableIdleness * round_.length;
}

}  // namespace feedbench
