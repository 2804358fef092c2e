#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <thread>

#include "common/secrets.h"
#include "common/socket.h"

namespace feedbench::loader_server {

// What a scrape needs. Each is empty if it is not required.
struct ScrapeAccess {
  // Of the server's own, what applies at `address`: none on loopback, and beyond it all of it.
  // Fails if that would admit anyone or show the token, unless `insecure`, which then needs none.
  static StatusOr<ScrapeAccess> At(const Address& address, ScrapeAccess servers, bool insecure);

  Identity identity;
  std::string client_authorities;
  std::string token;
};

// Answers GET /metrics, over HTTP or HTTPS, while it lives.
class MetricsEndpoint {
 public:
  // Each connection calls both, on a thread of its own, so certificates may change between them.
  MetricsEndpoint(Socket listener, std::function<ScrapeAccess()> access,
                  std::function<std::string()> page);
  ~MetricsEndpoint() { listener_.Shutdown(); }

  uint16_t port() const { return listener_.LocalPort(); }

 private:
  void AcceptScrapes() const;
  void Answer(const Socket& socket) const;

  const Socket listener_;
  const std::function<ScrapeAccess()> access_;
  const std::function<std::string()> page_;
  std::jthread acceptor_;
};

}  // namespace feedbench::loader_server
