#include "trainer_client/source/remote_session.h"

#include <algorithm>
#include <future>
#include <utility>
#include <vector>

#include "trainer_client/source/grpc_connection.h"
#include "trainer_client/source/tcp_connection.h"

namespace feedbench::trainer_client {

RemoteSession::~RemoteSession() {
  const bool sound = sound_;
  for (Outlet& outlet : outlets_) outlet.connection->Cancel();
  // The others may be to a server that is gone.
  if (!sound) known_.CloseChannels();
  for (; !outlets_.empty(); outlets_.pop_back()) {
    if (sound && outlets_.back().channel) known_.KeepChannel(server_, outlets_.back().channel);
  }
}

Status RemoteSession::Start(const Open& open, uint32_t connections, const std::stop_token& stop) {
  open_ = open;
  partials_.emplace(open.part_bytes(), buffers_);
  while (outlets_.size() < std::max(connections, 1U)) RETURN_IF_ERROR(AddOutlet().status());
  const std::stop_callback cancel(stop, [this] {
    for (Outlet& outlet : outlets_) outlet.connection->Cancel();
  });

  std::optional<ServerProbe> probe = known_.LastProbe(server_);
  StatusOr<ServerProbe> measured;
  std::jthread probing;
  if (!probe) {
    probing = std::jthread([&](const std::stop_token& needless) {
      measured = known_.Probe(route_, server_, needless);
    });
  }

  LoadRequest request;
  *request.mutable_open() = open;
  request.set_ticket(route_.access().ticket());
  ASSIGN_OR_RETURN(const LoadReply greeting, outlets_.front().connection->Start(request));
  id_ = greeting.session();
  joined_ = 1;
  std::vector<std::future<Status>> joins;
  for (auto outlet = std::next(outlets_.begin()); outlet != outlets_.end(); ++outlet) {
    joins.push_back(
        std::async(std::launch::async, [this, outlet] { return Join(*outlet->connection); }));
  }
  for (std::future<Status>& join : joins) RETURN_IF_ERROR(join.get());
  if (probing.joinable()) {
    const std::stop_callback give_up(
        stop, [source = probing.get_stop_source()]() mutable { source.request_stop(); });
    probing.join();
    ASSIGN_OR_RETURN(probe, measured);
  }
  const bool same = probe && probe->description.instance() == greeting.instance();
  ASSIGN_OR_RETURN(probe_, same ? *probe : known_.Probe(route_, server_, stop));
  sound_ = true;
  return {};
}

void RemoteSession::Listen() {
  for (Outlet& outlet : outlets_) {
    outlet.receiver = std::jthread([this, &outlet] { ReceiveAll(*outlet.connection); });
  }
}

void RemoteSession::Widen(uint32_t connections) {
  while (outlets_.size() < connections) {
    const StatusOr<Outlet*> outlet = AddOutlet();
    if (!outlet.ok()) return;
    (*outlet)->receiver = std::jthread([this, &connection = *(*outlet)->connection] {
      if (Join(connection).ok()) ReceiveAll(connection);
    });
  }
}

StatusOr<RemoteSession::Outlet*> RemoteSession::AddOutlet() {
  const Channel channel =
      server_.raw_tcp_address().empty() ? known_.TakeChannel(route_, server_) : nullptr;
  ASSIGN_OR_RETURN(std::unique_ptr<Connection> connection,
                   channel ? NewGrpcConnection(route_, channel, open_.plain(), *partials_)
                           : NewTcpConnection(server_.raw_tcp_address()));
  if (outlets_.empty()) opener_ = connection.get();
  return &outlets_.emplace_back(Outlet{channel, std::move(connection)});
}

Status RemoteSession::Join(Connection& connection) {
  LoadRequest request;
  request.set_join(id_);
  request.set_ticket(route_.access().ticket());
  RETURN_IF_ERROR(connection.Start(request).status());
  ++joined_;
  return {};
}

void RemoteSession::ReceiveAll(Connection& connection) {
  pthread_setname_np(pthread_self(), "receive");
  for (int64_t last_arrival_ns = 0;;) {
    pipeline::NextBatch next = connection.Receive(buffers_);
    if (!next.ok()) sound_ = false;
    if (!next.ok()) return listener_.on_end(next.status());
    // It has made every step of the spec. The last may still be on the other connections.
    if (!*next && open_.order().steps().count() > 0) return;
    if (!*next) return listener_.on_end(absl::UnavailableError("it ended the session"));
    const int64_t arrival_ns = ToNanos(Now());
    if (open_.part_bytes() > 0 && (*next)->header.payload_bytes() > open_.part_bytes())
      last_arrival_ns = last_arrival_ns_.exchange(arrival_ns);
    Localize((*next)->header, std::exchange(last_arrival_ns, arrival_ns), arrival_ns);
    listener_.on_batch(**std::move(next));
  }
}

void RemoteSession::Localize(BatchHeader& header, int64_t last_arrival_ns,
                             int64_t arrival_ns) const {
  const int64_t offset_ns = probe_.clock_offset.count();
  header.set_credited_ns(header.credited_ns() - offset_ns);
  for (int64_t& nanos : *header.mutable_message_ns()) nanos += offset_ns;
  for (StageSpan& span : *header.mutable_stage_spans()) {
    span.set_began_ns(span.began_ns() - offset_ns);
    span.set_ended_ns(span.ended_ns() - offset_ns);
    if (span.stage() != StageSpan::NETWORK) continue;
    if (open_.stamp_messages() && header.message_ns().empty()) {
      header.add_message_ns(arrival_ns - span.began_ns());
    }
    // Time in socket buffers behind the connection's last batch is waiting, not sending.
    span.set_began_ns(std::max(span.began_ns(), last_arrival_ns - probe_.round_trip.count() / 2));
    span.set_ended_ns(arrival_ns);
  }
}

}  // namespace feedbench::trainer_client
