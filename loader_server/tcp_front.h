#pragma once

#include <memory>

#include "loader_server/door.h"
#include "loader_server/front.h"
#include "loader_server/service.h"

namespace feedbench {

// The baseline that gRPC is compared with: the same sessions and buffers over plain sockets, for
// blank batches only. `service` must outlive it.
StatusOr<std::unique_ptr<Front>> StartTcpFront(const Door& door, LoaderService& service);

}  // namespace feedbench
