#pragma once

#include <atomic>
#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <set>
#include <string>
#include <vector>

#include "common/energy_meter.h"
#include "common/link/emulator.h"
#include "loader_server/log.h"
#include "loader_server/metrics.h"
#include "loader_server/session.h"
#include "protos/loader.pb.h"

namespace feedbench::loader_server {

struct Limits {
  size_t workers = 1;
  size_t clients = 1;
  uint64_t memory_bytes = 0;
};

// What the server does, whatever carries the messages. Any number of threads may share one.
class LoaderService {
 public:
  // Each dataset's summary has a name of its own. The log, and the storage link if there is one,
  // must outlive the service.
  LoaderService(std::vector<pipeline::Dataset> datasets, const Limits& limits, const Log& log,
                const LinkEmulator* storage_link);

  // Adds to its description.
  void Advertise(const ServerDescription& ports);
  Metrics& metrics() { return metrics_; }

  // `peer` is the client's IP address, here and below.
  ServerDescription Describe(const DescribeRequest& request, const std::string& peer);
  StatusOr<DatasetSummary> Describe(const SelectRequest& request) const;

  void NoteRefusal(const std::string& peer, const Status& reason);

  // Refuses new sessions, and ends each of the others once the credit that it has is used. Returns
  // how many are left at the deadline.
  size_t Drain(Instant deadline);

 private:
  friend class Stream;

  struct Membership {
    uint64_t id;
    std::shared_ptr<Session> session;
  };

  StatusOr<Membership> OpenSession(const Open& open, bool guest);
  StatusOr<Membership> JoinSession(uint64_t id);
  StatusOr<std::optional<pipeline::Dataset>> DatasetOf(const Open& open) const;
  StatusOr<pipeline::Dataset> Selected(const std::string& name, const Selection& selection) const;
  Metrics::Levels Levels();

  // These need `mutex_`.
  void ForgetEnded();
  Status CheckRoom(bool guest);

  const std::vector<pipeline::Dataset> datasets_;
  const size_t max_clients_;
  const uint64_t instance_;
  const Log& log_;
  const LinkEmulator* const storage_link_;
  MemoryBudget memory_;
  pipeline::LoaderThreads threads_;
  EnergyMeter energy_;
  std::atomic<uint64_t> sessions_opened_ = 0;
  std::atomic<uint32_t> streams_ = 0;

  std::mutex mutex_;
  ServerDescription description_;
  std::map<uint64_t, std::weak_ptr<Session>> sessions_;
  // Those of them that came in by a port for blank batches.
  std::set<uint64_t> guests_;
  bool draining_ = false;

  Metrics metrics_{[this] { return Levels(); }};
};

// Hard to guess.
uint64_t RandomId();

inline Status BlankOnly() {
  return Error(StatusCode::kPermissionDenied, "this port sends only blank batches");
}

}  // namespace feedbench::loader_server
