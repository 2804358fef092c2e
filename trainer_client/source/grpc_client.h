// All of the client's gRPC.

#pragma once

#include <memory>
#include <string>

#include "common/clock.h"
#include "trainer_client/source/connection.h"

namespace feedbench {

struct ServerProbe {
  ServerDescription description;
  // The shortest of several.
  Duration round_trip{};
  // The server's clock less ours, to within half the round trip.
  Duration clock_offset{};
};

// Fails within seconds if nothing at `address` answers as a loader server.
StatusOr<ServerProbe> ProbeServer(const std::string& address);

StatusOr<DatasetSummary> SelectOnServer(const std::string& address, const SelectRequest& request);

// Copies each chunk once, from gRPC's slices into the batch's buffer. A `plain` one parses an
// ordinary protobuf message first, as a stock client does.
std::unique_ptr<Connection> NewGrpcConnection(const std::string& address, bool plain);

}  // namespace feedbench
