#include "trainer_client/source/remote_source.h"

#include <algorithm>
#include <mutex>
#include <thread>
#include <utility>
#include <vector>

#include "trainer_client/source/tcp_connection.h"

namespace feedbench {
namespace {

Status Blame(const Route& route, const Status& failure) {
  const bool lost = failure.code() == StatusCode::kUnavailable;
  return Annotate(
      failure, fmt::format("{} at {}", lost ? "lost the server" : "the server", route.address()));
}

class RemoteSource final : public BatchSource {
 public:
  RemoteSource(std::vector<std::unique_ptr<Connection>> connections, Route route, Steps steps,
               const ServerProbe& server, Credit& credit, BufferPool& buffers)
      : connections_(std::move(connections)),
        route_(std::move(route)),
        steps_(std::move(steps)),
        clock_offset_ns_(server.clock_offset.count()),
        transit_ns_(server.round_trip.count() / 2),
        credit_(credit),
        buffers_(buffers),
        open_connections_(connections_.size()) {
    threads_.emplace_back([this] {
      while (const uint64_t batches = credit_.TakeAll()) connections_.front()->Grant(batches);
    });
    for (const std::unique_ptr<Connection>& connection : connections_) {
      threads_.emplace_back([this, &connection] {
        pthread_setname_np(pthread_self(), "receive");
        const Status status = ReceiveAll(*connection);
        if (!status.ok()) arrived_.Abort(Blame(route_, status));
      });
    }
  }

  ~RemoteSource() override { Cancel(); }

  NextBatch Next() override { return arrived_.Next(); }

  void Cancel() override {
    arrived_.Abort(absl::CancelledError());
    credit_.Close();
    for (const std::unique_ptr<Connection>& connection : connections_) connection->Cancel();
  }

 private:
  Status ReceiveAll(Connection& connection) {
    int64_t last_arrival_ns = 0;
    while (true) {
      ASSIGN_OR_RETURN(std::optional<Batch> batch, connection.Receive(buffers_));
      if (!batch) return OnConnectionEnd();
      const int64_t arrival_ns = ToNanos(Now());
      Localize(batch->header, std::exchange(last_arrival_ns, arrival_ns), arrival_ns);
      const uint64_t step = batch->header.step();
      const uint64_t position = (step - steps_.first()) / std::max(steps_.stride(), 1U);
      if (StepAt(steps_, position) != step) {
        return Error(StatusCode::kDataLoss, "it sent step {}, which was not asked for", step);
      }
      ++received_;
      arrived_.Put(position, std::move(batch));
    }
  }

  void Localize(BatchHeader& header, int64_t last_arrival_ns, int64_t arrival_ns) const {
    header.set_credited_ns(header.credited_ns() - clock_offset_ns_);
    for (Visit& visit : *header.mutable_visits()) {
      visit.set_began_ns(visit.began_ns() - clock_offset_ns_);
      visit.set_ended_ns(visit.ended_ns() - clock_offset_ns_);
      if (visit.stage() != Visit::NETWORK) continue;
      // Time in socket buffers behind the connection's last batch is waiting, not sending.
      visit.set_began_ns(std::max(visit.began_ns(), last_arrival_ns - transit_ns_));
      visit.set_ended_ns(arrival_ns);
    }
  }

  Status OnConnectionEnd() {
    if (--open_connections_ > 0) return {};
    if (received_ != steps_.count()) {
      return Error(StatusCode::kDataLoss, "it ended the session after {} batches",
                   received_.load());
    }
    arrived_.Put(received_, std::nullopt);
    return {};
  }

  const std::vector<std::unique_ptr<Connection>> connections_;
  const Route route_;
  const Steps steps_;
  const int64_t clock_offset_ns_;
  const int64_t transit_ns_;
  Credit& credit_;
  BufferPool& buffers_;

  std::atomic<size_t> open_connections_;
  std::atomic<uint64_t> received_ = 0;
  Sequencer arrived_;
  std::vector<std::jthread> threads_;
};

StatusOr<std::vector<std::unique_ptr<Connection>>> Connect(const Route& route, const Open& open) {
  std::vector<std::unique_ptr<Connection>> connections;
  LoadRequest request;
  *request.mutable_open() = open;
  do {
    ASSIGN_OR_RETURN(std::unique_ptr<Connection> connection,
                     route.raw_tcp_address().empty()
                         ? NewGrpcConnection(route.address(), open.plain())
                         : NewTcpConnection(route.raw_tcp_address()));
    ASSIGN_OR_RETURN(const uint64_t session, connection->Start(request));
    request.set_join(session);
    connections.push_back(std::move(connection));
  } while (connections.size() < route.connections());
  return connections;
}

}  // namespace

StatusOr<std::unique_ptr<BatchSource>> OpenRemoteSource(const Route& route, const Open& open,
                                                        const ServerProbe& server, Credit& credit,
                                                        BufferPool& buffers) {
  StatusOr<std::vector<std::unique_ptr<Connection>>> connections = Connect(route, open);
  if (!connections.ok()) return Blame(route, connections.status());
  return std::make_unique<RemoteSource>(*std::move(connections), route, open.order().steps(),
                                        server, credit, buffers);
}

}  // namespace feedbench
