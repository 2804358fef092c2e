#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <stop_token>
#include <string>
#include <vector>

#include "trainer_client/source/server_client.h"

namespace feedbench::trainer_client {

// What one session leaves for the next: open connections, and each server's clock. At a distance,
// making those again would take longer than most trials. Any number of threads may share one.
class KnownServers {
 public:
  // An idle one, or else a new one that has begun to connect.
  Channel TakeChannel(const Route& route, const Target& server);
  // It is kept if it is still connected.
  void KeepChannel(const Target& server, Channel channel);
  void CloseChannels();

  // Measures the server's clock anew.
  StatusOr<ServerProbe> Probe(const Route& route, const Target& server,
                              const std::stop_token& stop = {});
  std::optional<ServerProbe> LastProbe(const Target& server);

 private:
  std::mutex mutex_;
  // By address.
  std::map<std::string, std::vector<Channel>> idle_;
  std::map<std::string, ServerProbe> probes_;
};

// `server`, unless its name no longer leads to its address. Then it has another of the name's
// addresses that is not `taken`, if there is one that the route's token may go to.
Target LookUpAgain(const Route& route, Target server, const std::vector<std::string>& taken);

}  // namespace feedbench::trainer_client
