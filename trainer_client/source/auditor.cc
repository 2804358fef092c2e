#include "trainer_client/source/auditor.h"

#include <algorithm>
#include <bit>
#include <utility>

#include <fmt/core.h>

#include "pipeline/batch_source.h"

namespace feedbench::trainer_client {

Status Auditor::Add(const BatchHeader& header) {
  // Comparing stops the ranks, so it is put off until there is this much to compare.
  constexpr size_t kMostHeldBytes = 16 << 20;
  const uint64_t step = header.step();
  if (std::exchange(epoch_, schedule_.Epoch(step)) != schedule_.Epoch(step) || batches_ == 0) {
    if (!unite_ || seen_.size() >= kMostHeldBytes) RETURN_IF_ERROR(CompareRanks());
    seen_.resize(seen_.size() + epoch_bytes_);
  }
  double fresh = 0;
  for (const uint64_t id : header.sample_ids()) fresh += Mark(id) ? 1 : 0;
  for (const SkippedSample& sample : header.skipped()) fresh += Mark(sample.id()) ? 1 : 0;
  const double stale = header.sample_ids_size() + header.skipped_size() - fresh;
  // Padding repeats a sample by rule.
  const auto padding = static_cast<double>(schedule_.Padding(step));
  const double excused = std::min(stale, padding);
  const auto owed = static_cast<double>(schedule_.Size(step));

  audit_.set_delivered(audit_.delivered() + header.sample_ids_size());
  audit_.set_skipped(audit_.skipped() + header.skipped_size());
  audit_.set_padded(audit_.padded() + padding);
  audit_.set_repeated(audit_.repeated() + stale - excused);
  audit_.set_missing(audit_.missing() + std::max(owed - fresh - excused, 0.0));
  claimed_ += static_cast<uint64_t>(std::max(fresh - (padding - excused), 0.0));
  ++batches_;
  return {};
}

Status Auditor::CompareRanks() {
  if (unite_ && !seen_.empty()) {
    RETURN_IF_ERROR(unite_(seen_));
    for (const uint8_t bits : seen_) distinct_ += std::popcount(bits);
  }
  seen_.clear();
  return {};
}

Audit Auditor::Finish(const Steps& ordered) const {
  Audit audit = audit_;
  if (ordered.count() == 0) return audit;
  for (uint64_t position = batches_;
       const std::optional<uint64_t> step = pipeline::StepAt(ordered, position); ++position) {
    audit.set_missing(audit.missing() + static_cast<double>(schedule_.Size(*step)));
  }
  audit.set_digest(fmt::format("{:016x}", digest_));
  return audit;
}

bool Auditor::Mark(uint64_t id) {
  if (id >= schedule_.samples()) return false;
  uint8_t& bits = seen_[seen_.size() - epoch_bytes_ + id / 8];
  const auto bit = static_cast<uint8_t>(1 << id % 8);
  return (std::exchange(bits, bits | bit) & bit) == 0;
}

}  // namespace feedbench::trainer_client
