#pragma once

#include "common/socket.h"
#include "common/status.h"

namespace feedbench::trainer_client {

// Keeps a launched rank's `feedbench`, which has no libtorch, in touch with the job's c10d store.
// It takes a Rendezvous from `channel`, answers with AgentReply once it has reached the store, and
// then runs AgentRequests until the rank leaves. AgentRequests, even empty ones, are the rank's
// sign of life.
//
// Each rank watches the next one, and all watch rank 0's store. The first failure that any of them
// finds or is told of goes to all.
Status RunAgent(const Socket& channel);

}  // namespace feedbench::trainer_client
