#include "trainer_client/source/known_servers.h"

#include <algorithm>
#include <utility>

#include "common/socket.h"
#include "trainer_client/source/grpc_channel.h"

namespace feedbench::trainer_client {

Channel KnownServers::TakeChannel(const Route& route, const Target& server) {
  {
    const std::scoped_lock lock(mutex_);
    if (std::vector<Channel>& idle = idle_[server.address()]; !idle.empty()) {
      Channel channel = std::move(idle.back());
      idle.pop_back();
      return channel;
    }
  }
  Channel channel = NewChannel(route, server);
  channel->GetState(/*try_to_connect=*/true);
  return channel;
}

void KnownServers::KeepChannel(const Target& server, Channel channel) {
  if (!IsConnected(channel)) return;
  const std::scoped_lock lock(mutex_);
  idle_[server.address()].push_back(std::move(channel));
}

void KnownServers::CloseChannels() {
  const std::scoped_lock lock(mutex_);
  idle_.clear();
}

StatusOr<ServerProbe> KnownServers::Probe(const Route& route, const Target& server,
                                          const std::stop_token& stop) {
  const Channel channel = TakeChannel(route, server);
  ASSIGN_OR_RETURN(const ServerProbe probe, ServerClient(route, channel).Probe(stop));
  KeepChannel(server, channel);
  const std::scoped_lock lock(mutex_);
  return probes_[server.address()] = probe;
}

std::optional<ServerProbe> KnownServers::LastProbe(const Target& server) {
  const std::scoped_lock lock(mutex_);
  const auto found = probes_.find(server.address());
  return found == probes_.end() ? std::nullopt : std::optional(found->second);
}

Target LookUpAgain(const Route& route, Target server, const std::vector<std::string>& taken) {
  const StatusOr<Address> name = Address::Parse(server.lookup());
  if (!name.ok()) return server;
  std::vector<Address> addresses = AllAddresses(*name).value_or(std::vector<Address>());
  if (std::ranges::count(addresses, server.address(), &Address::ToString) > 0) return server;
  // The server may well not listen on the other family.
  std::ranges::stable_partition(addresses, [&](const Address& address) {
    return address.ToString().starts_with('[') == server.address().starts_with('[');
  });
  const bool in_the_clear = !route.access().token().empty() && !route.access().tls();
  const auto usable = std::ranges::find_if(addresses, [&](const Address& address) {
    return std::ranges::count(taken, address.ToString()) == 0 &&
           (!in_the_clear || IsLoopback(address).value_or(false));
  });
  if (usable != addresses.end()) server.set_address(usable->ToString());
  return server;
}

}  // namespace feedbench::trainer_client
