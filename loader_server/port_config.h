#pragma once

#include <string>

#include "common/clock.h"
#include "common/socket.h"
#include "loader_server/tls_files.h"
#include "protos/options.pb.h"

namespace feedbench::loader_server {

// A port, and who may come in by it.
struct PortConfig {
  // The one that --listen names. Refuses to leave the data open beyond loopback by accident.
  static StatusOr<PortConfig> Main(const ServeOptions& options, const Log& log);

  // Another on the same host, without TLS, which gives no data. Its token is a ticket that only
  // those who pass this one are given, so that this one's never travels in the clear.
  PortConfig ForBlankBatches(uint32_t port, const std::string& ticket) const {
    const bool guarded = !token.empty() || (tls && tls->mutual());
    return {{address.host, static_cast<uint16_t>(port)}, patience, true, {}, guarded ? ticket : ""};
  }

  Address address;
  // A client that neither starts its stream nor takes what is sent to it for this long is dropped.
  Duration patience;
  bool blank_only = false;

  // Each is empty if it is not required.
  std::shared_ptr<TlsFiles> tls;
  std::string token;
};

}  // namespace feedbench::loader_server
