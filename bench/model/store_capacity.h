// What measurements say that a store can deliver. Rates are bytes a second.

#pragma once

#include <cstdint>

namespace feedbench::bench {

// The best that some hosts were seen to read together.
struct ReadRate {
  double bytes_per_second = 0;
  // More reads at once gained nothing, so it is a ceiling. Otherwise it is a lower bound.
  bool saturated = false;
};

class StoreCapacity {
 public:
  // All hosts share a bucket or a mount. Only a local disk is each host's own.
  explicit StoreCapacity(bool shared) : shared_(shared) {}
  StoreCapacity() = default;

  void Add(ReadRate rate, uint32_t hosts);

  bool shared() const { return shared_; }
  // The most that a shared store gives all hosts together. Infinite if it is not known.
  double SharedLimit() const;
  // The most that one host reads, where that is a limit apart from the shared one. Likewise.
  double HostLimit() const;
  // What so many hosts are known to get together. 0 if nothing was measured.
  double AtLeast(double hosts) const;

 private:
  bool shared_ = false;
  ReadRate one_host_;
  ReadRate all_hosts_;
};

}  // namespace feedbench::bench
