#include "pipeline/read_ahead.h"

#include <algorithm>
#include <cmath>

#include "common/capacity.h"

namespace feedbench::pipeline {
namespace {

constexpr Duration kShortestRoundOfBatches = std::chrono::milliseconds(10);
constexpr double kNotableLateness = 0.05;
constexpr double kNotableIdleness = 0.1;
constexpr double kLeastGrowth = 1.1;

}  // namespace

ReadAhead::ReadAhead(uint64_t bytes, MemoryBudget* budget, double memory_per_byte)
    : paid_(bytes), memory_per_byte_(memory_per_byte), bytes_(bytes) {
  if (budget != nullptr) claim_.emplace(*budget, kReadAheadShare);
}

bool ReadAhead::growing() const { return claim_ && !out_of_memory_ && (grew_ || Wanted()); }

bool ReadAhead::Fits(const Cost& cost) const {
  return costs_.empty() || (held_.batch_bytes + cost.batch_bytes <= bytes_ &&
                            held_.block_bytes + cost.block_bytes <= bytes_);
}

void ReadAhead::Add(const Cost& cost) {
  costs_.push_back(cost);
  held_.batch_bytes += cost.batch_bytes;
  held_.block_bytes += cost.block_bytes;
}

void ReadAhead::Remove(Duration reading) {
  const size_t batches = costs_.size();
  const Cost cost = costs_.front();
  costs_.pop_front();
  held_.batch_bytes -= cost.batch_bytes;
  held_.block_bytes -= cost.block_bytes;
  round_.removed.batch_bytes += cost.batch_bytes;
  round_.removed.block_bytes += cost.block_bytes;
  round_.longest_reading = std::max(round_.longest_reading, reading);
  if (++round_.batches < batches || round_.length < kShortestRoundOfBatches) return;
  const std::optional<uint64_t> wanted = Wanted();
  round_ = {};
  grew_ = wanted.has_value();
  if (wanted) GrowTo(*wanted);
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

std::optional<uint64_t> ReadAhead::Wanted() const {
  if (round_.late <= kNotableLateness * round_.length ||
      round_.idle <= kNotableIdleness * round_.length) {
    return std::nullopt;
  }
  const auto removed =
      static_cast<double>(std::max(round_.removed.batch_bytes, round_.removed.block_bytes));
  // A batch that was read across rounds says no more than this one's length does.
  const double wanted = AmountFor(removed / ToSeconds(round_.length),
                                  ToSeconds(std::min(round_.longest_reading, round_.length)));
  if (wanted < kLeastGrowth * static_cast<double>(bytes_)) return std::nullopt;
  return static_cast<uint64_t>(wanted);
}

}  // namespace feedbench::pipeline
