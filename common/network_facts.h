// How this host's network is set up, and how hard the host is working.

#pragma once

#include "common/socket.h"
#include "protos/host.pb.h"

namespace feedbench {

// Its TCP settings, and the interface that leads to `peer`. Sends nothing.
Network DescribeNetwork(const Address& peer);

HostCounters ReadHostCounters();

}  // namespace feedbench
