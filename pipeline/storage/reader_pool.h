#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <mutex>
#include <optional>

#include "common/clock.h"
#include "common/machine.h"
#include "common/size_search.h"
#include "pipeline/storage/store.h"

namespace feedbench::pipeline {

// A bounded number of reads in flight, with their threads and sockets, which any number of readers
// take turns at. Each reader keeps it alive. Any number of threads may share one.
class ReaderPool : public std::enable_shared_from_this<ReaderPool> {
 public:
  virtual ~ReaderPool() = default;

  std::unique_ptr<Reader> NewReader();

  // The most reads in flight.
  size_t size() const { return size_; }
  // Some read is waiting for its turn.
  virtual bool backlogged() const = 0;

  // From now on it grows while that raises the rate of readers who are late. Call it before it is
  // shared. If `page_cached`, reads that touch no device take only CPU time.
  void SizeByFeedback(bool page_cached);
  // A reader's user has begun to wait for it, or has ceased to.
  void NoteLate(bool late) { late_readers_ += late ? 1 : -1; }
  // More reads in flight are wanted and yet to be judged; or they were tried, and gained nothing.
  bool growing() const { return searching_ && (was_backlogged_ || backlogged()); }
  bool saturated() const { return saturated_; }

 protected:
  explicit ReaderPool(size_t size) : size_(size) {}

  // Call it as bytes arrive and reads end, before their places are taken again and with no lock
  // held. `delay` is how long a read waited for its first byte, if that is known.
  void Count(uint64_t bytes, uint64_t reads, Duration delay = {});

 private:
  struct Round {
    Instant began = Now();
    Instant reviewed = began;
    // For how much of it reads waited for their turn, and users for reads.
    Duration backlogged{};
    Duration late{};
  };

  virtual std::unique_ptr<Reader> MakeReader() = 0;
  virtual void Resize(size_t size) = 0;

  // These need `mutex_`.
  void Review();
  bool OnlyCopies();
  void BeginRound();

  std::atomic<size_t> size_;
  std::atomic<int> late_readers_ = 0;
  std::atomic<bool> searching_ = false;
  // In the last round.
  std::atomic<bool> was_backlogged_ = false;
  std::atomic<bool> saturated_ = false;

  // Of this round.
  std::atomic<uint64_t> bytes_ = 0;
  std::atomic<uint64_t> reads_ = 0;
  std::atomic<Duration> longest_delay_{};
  std::atomic<Duration> latest_delay_{};
  std::atomic<Instant> review_at_{};

  std::mutex mutex_;
  std::optional<SizeSearch> search_;
  // Only if it is `page_cached`.
  std::optional<uint64_t> device_bytes_;
  const size_t cores_ = UsableCores();
  Round round_;
};

}  // namespace feedbench::pipeline
