#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <vector>

#include "loader_server/session.h"
#include "loader_server/stream.h"
#include "protos/loader.pb.h"

namespace feedbench {

struct Limits {
  size_t workers = 1;
  size_t clients = 1;
  uint64_t memory_bytes = 0;
};

// What the server does, whatever carries the messages. Any number of threads may share one.
class LoaderService {
 public:
  // Each dataset's summary has a name of its own.
  LoaderService(std::vector<Dataset> datasets, const Limits& limits);

  // Call it before any client can connect.
  void Advertise(uint16_t raw_tcp_port) { description_.set_raw_tcp_port(raw_tcp_port); }

  ServerDescription Describe() const;
  StatusOr<DatasetSummary> Describe(const SelectRequest& request) const;

  // Runs one stream to its end, on the calling thread and one more. If `blank_only`, the stream
  // gets no data from any dataset.
  void Serve(Stream& stream, bool blank_only);

 private:
  struct Membership {
    uint64_t id;
    std::shared_ptr<Session> session;
  };

  StatusOr<Membership> OpenSession(const Open& open);
  StatusOr<Membership> JoinSession(uint64_t id);
  StatusOr<Membership> Start(const LoadRequest& request, bool blank_only);
  // Needs `mutex_`.
  Status CheckRoom();
  StatusOr<Dataset> Selected(const std::string& name, const Selection& selection) const;

  const std::vector<Dataset> datasets_;
  const size_t max_clients_;
  ServerDescription description_;
  MemoryBudget memory_;
  WorkerPool workers_;

  std::mutex mutex_;
  std::map<uint64_t, std::weak_ptr<Session>> sessions_;
};

}  // namespace feedbench
