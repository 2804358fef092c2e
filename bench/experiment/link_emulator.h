#pragma once

#include <memory>
#include <thread>

#include "common/socket.h"
#include "protos/scenario.pb.h"

namespace feedbench {

// A TCP proxy on loopback that holds every byte for half the round trip in each direction, and can
// limit their rate. It ends TCP on both sides, so it shows what delay does to HTTP/2's flow control
// and to credit, but not TCP's own window, congestion or loss.
class LinkEmulator {
 public:
  static StatusOr<std::unique_ptr<LinkEmulator>> Start(const Address& target, const Link& link);
  // Closes every connection.
  ~LinkEmulator() { listener_.Shutdown(); }

  // Where to connect instead of the target.
  Address address() const { return {"127.0.0.1", listener_.LocalPort()}; }

 private:
  LinkEmulator(Socket listener, const Address& target, const Link& link);

  const Socket listener_;
  std::jthread acceptor_;
};

}  // namespace feedbench
