#pragma once

#include <memory>

#include "loader_server/listener.h"
#include "loader_server/port_config.h"
#include "loader_server/service.h"

namespace feedbench::loader_server {

// Serves feedbench.Loader, with gRPC's health and reflection services. `service` must outlive it.
StatusOr<std::unique_ptr<Listener>> StartGrpcListener(const PortConfig& config,
                                                      LoaderService& service);

}  // namespace feedbench::loader_server
