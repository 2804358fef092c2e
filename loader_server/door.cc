#include "loader_server/door.h"

namespace feedbench {

StatusOr<Door> Door::Main(const ServeOptions& options, const Log& log) {
  Door door{.patience = FromSeconds(options.client_timeout_seconds())};
  const StatusOr<Address> address = Address::Parse(options.listen());
  RETURN_IF_ERROR(Annotate(address.status(), "--listen"));
  door.address = *address;
  ASSIGN_OR_RETURN(door.tls, TlsFiles::Open(options, log));
  ASSIGN_OR_RETURN(door.token, ReadToken(options.token_file()));

  ASSIGN_OR_RETURN(const bool loopback, IsLoopback(door.address));
  const bool guarded = door.tls && (!door.token.empty() || door.tls->mutual());
  if (loopback || guarded || options.insecure()) return door;
  return UsageError(
      "{} is beyond loopback, where anyone who can {} could read the data\n"
      "Pass --tls-cert and --tls-key, with --token-file or --tls-client-ca; `feedbench certs` "
      "makes them.\nOr, on a network that you trust, pass --insecure.",
      door.address.host, door.token.empty() ? "connect" : "overhear the token");
}

}  // namespace feedbench
