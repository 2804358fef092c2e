#pragma once

#include <memory>

#include "loader_server/door.h"
#include "loader_server/front.h"
#include "loader_server/service.h"

namespace feedbench {

// Serves feedbench.Loader, with gRPC's health and reflection services. `service` must outlive it.
StatusOr<std::unique_ptr<Front>> StartGrpcFront(const Door& door, LoaderService& service);

}  // namespace feedbench
