#pragma once

#include <cstdint>
#include <optional>

namespace feedbench {

// Doubles a size for as long as that raises a rate, and takes back the doubling that does not. It
// then tries again from time to time, ever more seldom, in case noise misled it or things changed.
class SizeSearch {
 public:
  // While the rate grows in proportion to the size, that grows by `fastest` times at once.
  SizeSearch(uint64_t first, uint64_t most, uint64_t fastest = 2)
      : size_(first), most_(most), fastest_(fastest) {}

  uint64_t size() const { return size_; }
  // The last doubling that it judged gained nothing.
  bool settled() const { return rest_ > 0; }
  bool growing() const { return !settled() && (size_ < most_ || before_); }

  // Give it only rounds in which the size was used in full and its user had to wait. A round must
  // last at least as long as one item takes.
  void AddRound(double amount, double seconds);

 private:
  struct Level {
    uint64_t size;
    double rate;
  };

  void Become(uint64_t size);

  uint64_t size_;
  const uint64_t most_;
  const uint64_t fastest_;
  // Set while a doubling is on trial.
  std::optional<Level> before_;
  // Rounds to wait before the next trial.
  uint64_t rest_ = 0;
  // The most that any size has given, over that size.
  double best_rate_of_each_ = 0;

  // At this size.
  uint64_t rounds_ = 0;
  double amount_ = 0;
  double seconds_ = 0;
};

}  // namespace feedbench
