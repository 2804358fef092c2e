#pragma once

#include <memory>

#include "loader_server/door.h"
#include "loader_server/service.h"
#include "loader_server/stream.h"

namespace feedbench {

// Serves feedbench.Loader, with gRPC's health and reflection services. `service` must outlive it.
StatusOr<std::unique_ptr<Front>> StartGrpcFront(const Door& door, LoaderService& service);

}  // namespace feedbench
