#pragma once

#include <memory>
#include <string>

#include "trainer_client/source/connection.h"

namespace feedbench::trainer_client {

// To a server's raw TCP port. The kernel copies each payload straight into the batch's buffer.
// It carries no status, so every ending is a failure.
StatusOr<std::unique_ptr<Connection>> NewTcpConnection(const std::string& address);

}  // namespace feedbench::trainer_client
