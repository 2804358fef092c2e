#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "loader_server/listener.h"
#include "loader_server/port_config.h"
#include "loader_server/service.h"
#include "protos/data_settings.pb.h"
#include "protos/options.pb.h"

namespace feedbench::loader_server {

// A running loader server. Destroying it ends every stream.
class LoaderServer {
 public:
  // Returns once the datasets are indexed and the ports are open.
  // Each dataset is opened as `reading` says, with its own URL.
  static StatusOr<std::unique_ptr<LoaderServer>> Start(const ServeOptions& options,
                                                       DataSettings reading = {});

  // With the ports that were picked, if the options left that open.
  const Address& address() const { return address_; }
  const std::optional<Address>& metrics_address() const { return metrics_address_; }
  bool metrics_use_tls() const { return metrics_use_tls_; }
  ServerDescription Describe() const { return service_->Describe({}, ""); }

  // Takes no more clients, lets those that it has use the credit that they have granted, and closes
  // its ports, all within the options' `drain_seconds`.
  void Drain();

 private:
  explicit LoaderServer(const ServeOptions& options)
      : options_(options), log_(options.log_level()) {}

  StatusOr<std::vector<pipeline::Dataset>> OpenDatasets(DataSettings reading);
  Status OpenPorts(const PortConfig& config);

  const ServeOptions options_;
  const Log log_;
  Address address_;
  std::optional<Address> metrics_address_;
  bool metrics_use_tls_ = false;
  std::unique_ptr<LinkEmulator> storage_link_;
  std::unique_ptr<LoaderService> service_;
  std::vector<std::unique_ptr<Listener>> listeners_;
};

}  // namespace feedbench::loader_server
