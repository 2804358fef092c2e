#include "pipeline/storage/reader_pool.h"

#include <algorithm>
#include <utility>

#include "common/capacity.h"

namespace feedbench::pipeline {
namespace {

constexpr Duration kReviewInterval = std::chrono::milliseconds(1);
// Shorter rounds would measure the scheduler.
constexpr Duration kShortestRound = std::chrono::milliseconds(40);
// Large reads that share a slow link take long, and their bytes show the rate far sooner.
constexpr int kDelaysInARound = 4;
constexpr Duration kShortestRoundOfBytes = std::chrono::milliseconds(250);
// A round says something of the size if it was used in full, and if more was wanted.
constexpr double kLeastBacklogged = 0.7;
constexpr double kLeastLate = 0.1;
// With less, the size is not what holds the readers back.
constexpr double kNotablyBacklogged = 0.1;

}  // namespace

std::unique_ptr<Reader> ReaderPool::NewReader() {
  if (search_ && late_readers_ == 0) {
    const std::scoped_lock lock(mutex_);
    BeginRound();
  }
  return MakeReader();
}

void ReaderPool::SizeByFeedback(bool page_cached) {
  if (page_cached) device_bytes_ = ProcessUsage().device_bytes();
  search_.emplace(size_, std::min<uint64_t>(SocketsToSpare(), kMostReadsInFlight), /*fastest=*/4);
  searching_ = true;
}

void ReaderPool::Count(uint64_t bytes, uint64_t reads, Duration delay) {
  if (!search_) return;
  bytes_ += bytes;
  reads_ += reads;
  if (delay > longest_delay_.load()) longest_delay_ = delay;
  latest_delay_ = delay;
  if (Now() < review_at_.load()) return;
  if (const std::unique_lock lock(mutex_, std::try_to_lock); lock) Review();
}

void ReaderPool::Review() {
  const Instant now = Now();
  review_at_ = now + kReviewInterval;
  const Duration since = now - std::exchange(round_.reviewed, now);
  if (backlogged()) round_.backlogged += since;
  if (late_readers_ > 0) round_.late += since;

  const Duration length = now - round_.began;
  const Duration delay = longest_delay_;
  // Replies from far away come in bursts, and one burst alone would pass for a far higher rate.
  const bool by_reads = reads_ >= size_ && length >= std::max(kShortestRound, latest_delay_.load());
  const bool by_bytes =
      delay > Duration() && length >= std::max(kDelaysInARound * delay, kShortestRoundOfBytes);
  if (!search_ || (!by_reads && !by_bytes)) return;
  if (round_.backlogged >= kLeastBacklogged * length && round_.late >= kLeastLate * length) {
    // Then more threads than cores would gain only what they took from the decoders.
    const bool only_copies = OnlyCopies();
    if (!only_copies) search_->AddRound(static_cast<double>(bytes_), ToSeconds(length));
    searching_ = !only_copies && search_->growing();
    saturated_ = only_copies || search_->settled();
    if (size_.exchange(search_->size()) != search_->size()) Resize(size_);
  }
  was_backlogged_ = round_.backlogged >= kNotablyBacklogged * length;
  BeginRound();
}

bool ReaderPool::OnlyCopies() {
  if (!device_bytes_ || size_ < cores_) return false;
  const uint64_t now = ProcessUsage().device_bytes();
  return now - std::exchange(*device_bytes_, now) < bytes_ / 100;
}

void ReaderPool::BeginRound() {
  round_ = {};
  bytes_ = reads_ = 0;
  longest_delay_ = Duration();
}

}  // namespace feedbench::pipeline
