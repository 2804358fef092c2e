#include "loader_server/port_config.h"

namespace feedbench::loader_server {

StatusOr<PortConfig> PortConfig::Main(const ServeOptions& options, const Log& log) {
  PortConfig config{.patience = FromSeconds(options.client_timeout_seconds())};
  const StatusOr<Address> address = Address::Parse(options.listen());
  RETURN_IF_ERROR(Annotate(address.status(), "--listen"));
  config.address = *address;
  ASSIGN_OR_RETURN(config.tls, TlsFiles::Open(options, log));
  ASSIGN_OR_RETURN(config.token, ReadToken(options.token_file()));

  ASSIGN_OR_RETURN(const bool loopback, IsLoopback(config.address));
  const bool guarded = config.tls && (!config.token.empty() || config.tls->mutual());
  if (loopback || guarded || options.insecure()) return config;
  return UsageError(
      "{} is beyond loopback, where anyone who can {} could read the data\n"
      "Pass --tls-cert and --tls-key, with --token-file or --tls-client-ca; `feedbench certs` "
      "makes them.\nOr, on a network that you trust, pass --insecure.",
      config.address.host, config.token.empty() ? "connect" : "overhear the token");
}

}  // namespace feedbench::loader_server
