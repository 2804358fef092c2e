#pragma once

#include "common/status.h"
#include "protos/trial.pb.h"

namespace feedbench::trainer_client {

// gRPC reports every failed handshake alike, so this shakes hands itself to find the cause. OK if
// TLS is not what stands between this client and the server.
Status DiagnoseTls(const Access& access, const Target& server);

}  // namespace feedbench::trainer_client
