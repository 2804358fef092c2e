#include "bench/model/store_capacity.h"

#include <limits>

namespace feedbench::bench {
namespace {

double CeilingOf(const ReadRate& rate) {
  return rate.saturated ? rate.bytes_per_second : std::numeric_limits<double>::infinity();
}

// A higher rate refutes a lower ceiling.
void KeepHigher(const ReadRate& rate, ReadRate& best) {
  if (rate.bytes_per_second > best.bytes_per_second) best = rate;
}

}  // namespace

void StoreCapacity::Add(ReadRate rate, uint32_t hosts) {
  if (shared_) KeepHigher(rate, all_hosts_);
  if (!shared_ || hosts == 1)
    KeepHigher({rate.bytes_per_second / hosts, rate.saturated}, one_host_);
}

double StoreCapacity::SharedLimit() const { return CeilingOf(all_hosts_); }

double StoreCapacity::HostLimit() const {
  // One host that saturated a shared store says nothing of its own limit, unless several got more.
  const bool own = !shared_ || all_hosts_.bytes_per_second > one_host_.bytes_per_second;
  return CeilingOf(own ? one_host_ : ReadRate());
}

double StoreCapacity::AtLeast(double hosts) const {
  return shared_ ? all_hosts_.bytes_per_second : hosts * one_host_.bytes_per_second;
}

}  // namespace feedbench::bench
