#pragma once

#include <memory>

#include "loader_server/listener.h"
#include "loader_server/port_config.h"
#include "loader_server/service.h"

namespace feedbench::loader_server {

// The baseline that gRPC is compared with: the same sessions and buffers over plain sockets, for
// blank batches only. `service` must outlive it.
StatusOr<std::unique_ptr<Listener>> StartTcpListener(const PortConfig& config,
                                                     LoaderService& service);

}  // namespace feedbench::loader_server
