#include "pipeline/read_ahead.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "common/capacity.h"

namespace feedbench {
namespace {

constexpr Duration kShortestRoundOfBatches = std::chrono::milliseconds(10);
constexpr double kNotableLateness = 0.05;
constexpr double kNotableIdleness = 0.1;
constexpr double kLeastGrowth = 1.5;
constexpr double kMostGrowth = 4;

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
  const Round round = std::exchange(round_, {});
  if (!grew_) return;
  const auto bytes = static_cast<double>(bytes_);
  const double filling = kHeadroom * static_cast<double>(bytes_in_flight);
  // What would have gone through meanwhile, had the store not been idle behind one slow reply.
  const double moving_seconds = ToSeconds(std::max(round.length - round.blocked, Duration(1)));
  const double missed = AmountFor(bytes / moving_seconds, ToSeconds(round.blocked));
  GrowTo(static_cast<uint64_t>(
      std::clamp(std::max(filling, bytes + missed), kLeastGrowth * bytes, kMostGrowth * bytes)));
}

void ReadAhead::Observe(Duration time, bool late, bool idle) {
  round_.length += time;
  if (late) round_.late += time;
  if (idle) round_.idle += time;
  if (late && idle) round_.blocked += time;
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
