#pragma once

#include <memory>

#include "protos/trial.pb.h"
#include "trainer_client/source/connection.h"
#include "trainer_client/source/partial_batches.h"
#include "trainer_client/source/server_client.h"

namespace feedbench::trainer_client {

// Copies each chunk once, from gRPC's slices into the batch's buffer. A `plain` one parses an
// ordinary protobuf message first, as a stock client does. `partials` must outlive it.
std::unique_ptr<Connection> NewGrpcConnection(const Route& route, const Channel& channel,
                                              bool plain, PartialBatches& partials);

}  // namespace feedbench::trainer_client
