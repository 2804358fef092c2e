#pragma once

#include <memory>
#include <stop_token>

#include "common/clock.h"
#include "common/status.h"
#include "protos/trial.pb.h"

namespace grpc {
class Channel;
}

namespace feedbench::trainer_client {

// A socket to a server.
using Channel = std::shared_ptr<grpc::Channel>;

struct ServerProbe {
  ServerDescription description;
  // The shortest of several.
  Duration round_trip{};
  // The server's clock less ours, to within half the round trip.
  Duration clock_offset{};
};

// Asks one server about itself, over a connection that it keeps.
class ServerClient {
 public:
  ServerClient(const Route& route, const Target& server);
  ServerClient(const Route& route, const Channel& channel);
  ServerClient(ServerClient&&) noexcept;
  ~ServerClient();

  StatusOr<ServerDescription> Describe(const DescribeRequest& request, Duration timeout,
                                       const std::stop_token& stop = {}) const;

  // Fails within seconds if nothing answers as a loader server.
  StatusOr<ServerProbe> Probe(const std::stop_token& stop = {}) const;

  StatusOr<DatasetSummary> Select(const SelectRequest& request) const;

 private:
  struct Stub;

  std::unique_ptr<Stub> stub_;
};

}  // namespace feedbench::trainer_client
