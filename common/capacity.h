// The capacity model that self-sizing, the verdict and `plan` share. Pure functions.
//
// Read-ahead, reads in flight, prefetch and connections each bound an amount that is under way. By
// Little's law, such a bound carries at most that amount in the time that one item takes.

#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <numeric>

namespace feedbench {

// What the protocol and the options allow.
inline constexpr uint32_t kMostReadsInFlight = 65536;
inline constexpr uint32_t kMostPrefetch = 32768;
inline constexpr uint32_t kMostConnections = 1024;

// A bound that limits the rate gives a rate that seems to need just that bound. So each is sized
// for this many times the rate, which lets it catch up, and covers the spread of items' times.
inline constexpr double kHeadroom = 2;

// The most that goes through in a second, with `amount` under way for `seconds` each.
inline double RateThrough(double amount, double seconds) { return amount / seconds; }

// The reverse, with headroom.
inline double AmountFor(double rate, double seconds) {
  return std::ceil(kHeadroom * rate * seconds);
}

// Of a server, or of the trainers that share a host.
inline uint64_t DefaultMemoryBudget(uint64_t host_memory_bytes) { return host_memory_bytes / 2; }

// Each connection carries one window in a round trip.
inline double ConnectionsFor(double bytes_per_second, double round_trip_seconds,
                             double window_bytes) {
  return AmountFor(bytes_per_second / window_bytes, round_trip_seconds);
}

// A larger batch travels in parts, each on whichever connection is free. With its framing, a part
// must fit in the usual window of 4 MiB, or its last bytes take another round trip.
inline constexpr uint32_t kPartBytes = 4'000'000;

// The connections that one batch can keep busy.
inline double PartsOf(double batch_bytes) {
  return std::max(std::ceil(batch_bytes / kPartBytes), 1.0);
}

// If each lane of shards stays with one server, the share of the servers' time that is used.
inline double BusyShareOfServers(double lanes, double servers) {
  return lanes / servers / std::ceil(lanes / servers);
}

// If they share the lanes out evenly instead, how often each block is read.
inline double ReadsOfSharedLanes(uint64_t lanes, uint64_t servers) {
  return static_cast<double>(lanes + servers - std::gcd(lanes, servers)) /
         static_cast<double>(lanes);
}

// What a trainer's batches must keep busy.
struct Occupancy {
  double batch_size = 1;
  // Over all its servers: the decode threads, and the batches that its connections carry at once.
  double workers = 0;
  double in_transit = 1;
  double servers = 1;
};

// One batch in each stage and one to spare, or more where a batch cannot occupy all the decode
// threads or all the connections.
inline double LeastPrefetch(const Occupancy& busy) {
  return std::max({4.0, 2 + std::floor(2 * busy.workers / busy.batch_size),
                   1 + busy.servers + std::ceil(busy.in_transit)});
}

// With those that go by while credit travels to the loader, and while threads wake on its way.
inline double PrefetchFor(const Occupancy& busy, double batches_per_second,
                          double round_trip_seconds) {
  constexpr double kWakingSeconds = 0.001;
  // Batches are large, and the round trip hardly varies, so less headroom will do.
  constexpr double kGain = 1.5;
  return LeastPrefetch(busy) +
         std::floor(kGain * batches_per_second * (round_trip_seconds + kWakingSeconds));
}

}  // namespace feedbench
