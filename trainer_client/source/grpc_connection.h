#pragma once

#include <memory>

#include "protos/trial.pb.h"
#include "trainer_client/source/connection.h"

namespace feedbench {

// Copies each chunk once, from gRPC's slices into the batch's buffer. A `plain` one parses an
// ordinary protobuf message first, as a stock client does.
std::unique_ptr<Connection> NewGrpcConnection(const Route& route, const Target& server, bool plain);

}  // namespace feedbench
