// Text about links, servers and their clients.

#pragma once

#include <string>
#include <vector>

#include "protos/result.pb.h"

namespace feedbench {

// For a heading: the servers, TLS and the emulated links, where there is anything to say.
std::vector<std::string> NetworkFacts(const Result& result);

// Tables of what the emulated links delivered, of their faults and of several servers' shares. Each
// that has anything in it is followed by a blank line.
std::string RenderNetwork(const Result& result);

// The table of `feedbench stress`.
std::string RenderStress(const Result& result);

}  // namespace feedbench
