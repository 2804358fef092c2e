#include "loader_server/tcp_front.h"

#include <utility>

#include "common/thread_set.h"

namespace feedbench {
namespace {

// Requests and replies go as the socket's messages. A batch's payload follows its header, unframed.
class TcpStream final : public Stream {
 public:
  TcpStream(const Socket& socket, Duration patience) : socket_(socket) {
    socket.SetTimeout(std::chrono::ceil<std::chrono::seconds>(patience));
  }

  std::string Peer() const override { return socket_.PeerHost(); }

  NextRequest Receive() override {
    LoadRequest request;
    const Status status = socket_.ReceiveMessage(request, kMaxRequestBytes);
    RETURN_IF_ERROR(absl::IsDataLoss(status) ? UsageError("a request is not a LoadRequest")
                                             : status);
    // A stream that joins says no more, and ends with the one that opened.
    if (request.has_join()) socket_.WaitForeverToReceive();
    return request;
  }

  Status SendReply(const LoadReply& reply) override { return socket_.SendMessage(reply); }

  Status SendBatch(const Batch& batch, const Open& /*open*/) override {
    RETURN_IF_ERROR(socket_.SendMessage(batch.header));
    return socket_.Send(batch.bytes());
  }

  void Finish(const Status& /*status*/) override { socket_.Shutdown(); }

  // Here a client that closes its side is gone.
  Status AwaitEnd() override {
    socket_.Shutdown();
    return ClientGone();
  }

 private:
  const Socket& socket_;
};

class TcpFront final : public Front {
 public:
  TcpFront(Socket listener, Door door, LoaderService& service)
      : listener_(std::move(listener)),
        door_(std::move(door)),
        acceptor_([this, &service] { AcceptStreams(service); }) {}
  ~TcpFront() override { listener_.Shutdown(); }

  uint16_t port() const override { return listener_.LocalPort(); }

  void Close(Duration /*grace*/) override { listener_.Shutdown(); }

 private:
  void AcceptStreams(LoaderService& service) const {
    ThreadSet streams;
    while (std::optional<Socket> accepted = listener_.Accept()) {
      if (streams.running() >= door_.max_streams()) continue;
      streams.Spawn([this, &service, socket = *std::move(accepted)](const std::stop_token& stop) {
        const std::stop_callback end(stop, [&socket] { socket.Shutdown(); });
        TcpStream stream(socket, door_.patience);
        service.Serve(stream, /*blank_only=*/true);
      });
    }
  }

  const Socket listener_;
  const Door door_;
  std::jthread acceptor_;
};

}  // namespace

StatusOr<std::unique_ptr<Front>> StartTcpFront(const Door& door, LoaderService& service) {
  ASSIGN_OR_RETURN(Socket listener, Socket::Listen(door.address));
  return std::make_unique<TcpFront>(std::move(listener), door, service);
}

}  // namespace feedbench
