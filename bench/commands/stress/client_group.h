#pragma once

#include <condition_variable>
#include <cstdint>
#include <list>
#include <mutex>
#include <optional>
#include <vector>

#include "bench/commands/stress/summary.h"
#include "trainer_client/source/fault_log.h"
#include "trainer_client/source/known_servers.h"

namespace feedbench::bench::stress {

// Clients that load from servers at once, on threads of this process, and drop what they get.
//
// Each keeps up to its trial's prefetch of batches asked for. In a closed loop it asks for another
// as soon as it has one. At an arrival rate it asks on a schedule, and a batch's latency counts
// from its scheduled time even if it could only be asked for later.
class ClientGroup {
 public:
  struct State {
    // Clients that have neither finished nor failed, and the fewest batches that one of them has
    // had.
    size_t active = 0;
    uint64_t fewest_batches = UINT64_MAX;
    // Like those, since the period opened, or until then since the start.
    uint64_t samples = 0;
  };

  // One client for each trial. `arrival_rate` is in batches a second, or 0 for a closed loop.
  ClientGroup(const std::vector<Trial>& trials, double arrival_rate);
  ~ClientGroup();

  void Start();
  State state();

  // Once it has started, both wait a moment for a batch to arrive, so that the period holds a whole
  // number of them.
  Instant BeginPeriod();
  GroupMeasurement EndPeriod();

 private:
  class Client;

  Instant AwaitArrival(std::unique_lock<std::mutex>& lock);

  const double arrival_rate_;
  const Route route_;
  trainer_client::KnownServers known_;

  // Guards the clients too.
  std::mutex mutex_;
  std::condition_variable arrived_;
  std::optional<Instant> last_arrival_;
  std::optional<Instant> opened_;
  bool closed_ = false;
  GroupMeasurement measured_;
  trainer_client::FaultLog faults_;

  std::list<Client> clients_;
};

}  // namespace feedbench::bench::stress
