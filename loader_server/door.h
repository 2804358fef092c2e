#pragma once

#include <string>

#include "common/clock.h"
#include "common/secrets.h"
#include "common/socket.h"
#include "protos/options.pb.h"

namespace feedbench {

// A port, and who may come in by it.
struct Door {
  // The one that --listen names. Refuses to leave the data open beyond loopback by accident.
  static StatusOr<Door> Main(const ServeOptions& options);

  // Another on the same host, which is open to all and gives no data.
  Door ForBlankBatches(uint32_t port) const {
    return {{address.host, static_cast<uint16_t>(port)}, patience, true};
  }

  // Each takes two threads.
  size_t max_streams() const { return blank_only ? 256 : 4096; }

  Address address;
  // A client that neither starts its stream nor takes what is sent to it for this long is dropped.
  Duration patience;
  bool blank_only = false;

  // Each is empty if it is not required.
  Identity identity;
  std::string client_authorities;
  std::string token;
};

}  // namespace feedbench
