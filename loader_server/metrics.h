#pragma once

#include <cstdint>
#include <functional>
#include <memory>

#include "common/socket.h"
#include "common/status.h"
#include "loader_server/metrics_endpoint.h"
#include "protos/batch.pb.h"

namespace feedbench::loader_server {

// What a server has done, for Prometheus. Any number of threads may share one.
class Metrics {
 public:
  struct Levels {
    size_t sessions;
    uint64_t claimed_bytes;
    uint64_t budget_bytes;
    bool draining;
  };

  // Each scrape calls `levels`.
  explicit Metrics(std::function<Levels()> levels);
  ~Metrics();

  // Answers scrapes from now on, and returns the port. Each calls `access`, from any thread.
  StatusOr<uint16_t> Expose(const Address& address, std::function<ScrapeAccess()> access);

  void CountSession();
  // A call that was turned away, and a session that ended badly.
  void CountRefusal(StatusCode code);
  void CountFailure(StatusCode code);
  void CountBatch(const BatchHeader& header);

 private:
  class Families;

  std::unique_ptr<Families> families_;
  // Last, because a scrape under way uses the families.
  std::unique_ptr<MetricsEndpoint> endpoint_;
};

}  // namespace feedbench::loader_server
