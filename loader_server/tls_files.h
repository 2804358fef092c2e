#pragma once

#include <memory>
#include <mutex>
#include <string>
#include <thread>

#include "common/file.h"
#include "common/secrets.h"
#include "loader_server/log.h"
#include "protos/options.pb.h"

namespace feedbench::loader_server {

// A server's certificate, key and client authorities, as they were last found whole and matching.
// It looks at the user's files every second, so a renewal needs no restart, and one that is half
// done or broken does no harm.
class TlsFiles {
 public:
  // Null without TLS. The log must outlive it.
  static StatusOr<std::shared_ptr<TlsFiles>> Open(const ServeOptions& options, const Log& log);

  // Of copies, which are replaced whole. The first has the certificate and the key. The second is
  // empty if clients need no certificate.
  std::string identity_path() const { return identity_.path(); }
  std::string authorities_path() const { return mutual() ? authorities_.path() : ""; }
  bool mutual() const { return !options_.tls_client_ca().empty(); }

  struct Contents {
    Identity identity;
    std::string authorities;
  };
  Contents contents() const;

 private:
  TlsFiles(ServeOptions options, MemoryFile identity, MemoryFile authorities)
      : options_(std::move(options)),
        identity_(std::move(identity)),
        authorities_(std::move(authorities)) {}

  // Whether they have changed.
  StatusOr<bool> Read();
  void Watch(const Log& log, const std::stop_token& stop);

  const ServeOptions options_;
  const MemoryFile identity_;
  const MemoryFile authorities_;
  mutable std::mutex mutex_;
  Contents contents_;
  std::jthread watcher_;
};

}  // namespace feedbench::loader_server
