#pragma once

#include <memory>

#include "common/socket.h"
#include "loader_server/service.h"
#include "loader_server/stream.h"
#include "protos/options.pb.h"
#include "protos/scenario.pb.h"

namespace feedbench {

// A running loader server. Destroying it ends every stream.
class LoaderServer {
 public:
  // Returns once the datasets are indexed and the ports are open.
  // Each dataset is opened as `reading` says, with its own URL.
  static StatusOr<std::unique_ptr<LoaderServer>> Start(const ServeOptions& options,
                                                       const Scenario& reading = {});

  // With the port that was picked, if the options left that open.
  const Address& address() const { return address_; }
  ServerDescription Describe() const { return service_->Describe(); }

 private:
  Address address_;
  std::unique_ptr<LoaderService> service_;
  std::unique_ptr<Front> tcp_;
  std::unique_ptr<Front> grpc_;
};

}  // namespace feedbench
