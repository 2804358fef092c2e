#pragma once

#include <atomic>
#include <cstdint>

namespace feedbench {

// Bytes that a server's sessions claim before they allocate. Any number of threads may share one.
class MemoryBudget {
 public:
  // One session's part, given back when it is destroyed.
  class Claim {
   public:
    // It grows only while all claims together are within `share` of the budget.
    Claim(MemoryBudget& budget, double share) : budget_(budget), share_(share) {}
    Claim(const Claim&) = delete;
    ~Claim() { budget_.claimed_ -= bytes_; }

    // Never shrinks, because pools keep their buffers. False if that would pass `share` of its own
    // share.
    bool GrowTo(uint64_t bytes, double share) {
      if (bytes <= bytes_) return true;
      const auto limit =
          static_cast<uint64_t>(share * share_ * static_cast<double>(budget_.total_));
      uint64_t claimed = budget_.claimed_;
      do {
        if (claimed + bytes - bytes_ > limit) return false;
      } while (!budget_.claimed_.compare_exchange_weak(claimed, claimed + bytes - bytes_));
      bytes_ = bytes;
      return true;
    }

   private:
    MemoryBudget& budget_;
    const double share_;
    uint64_t bytes_ = 0;
  };

  explicit MemoryBudget(uint64_t total) : total_(total) {}

  uint64_t total() const { return total_; }
  uint64_t claimed() const { return claimed_; }

 private:
  const uint64_t total_;
  std::atomic<uint64_t> claimed_ = 0;
};

}  // namespace feedbench
