#pragma once

#include "common/socket.h"
#include "common/status.h"

namespace feedbench {

// Keeps a launched rank's `feedbench`, which has no libtorch, in touch with the job's c10d store.
// It takes a Rendezvous from `channel`, answers with Tidings once it has reached the store, and
// then runs Errands until the rank leaves. Errands, even empty ones, are the rank's sign of life.
//
// Each rank watches the next one, and all watch rank 0's store. The first failure that any of them
// finds or is told of goes to all.
Status Liaise(const Socket& channel);

}  // namespace feedbench
