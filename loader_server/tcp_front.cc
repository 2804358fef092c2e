#include "loader_server/tcp_front.h"

#include <utility>

#include "common/thread_set.h"

namespace feedbench {
namespace {

// Requests and replies go as the socket's messages. A batch's payload follows its header, unframed.
class TcpStream final : public Stream {
 public:
  explicit TcpStream(const Socket& socket) : socket_(socket) { socket.SetTimeout(kClientPatience); }

  NextRequest Receive() override {
    LoadRequest request;
    RETURN_IF_ERROR(socket_.ReceiveMessage(request));
    return request;
  }

  Status SendSession(uint64_t id) override {
    LoadReply reply;
    reply.set_session(id);
    return socket_.SendMessage(reply);
  }

  Status SendBatch(const Batch& batch, const Open& /*open*/) override {
    RETURN_IF_ERROR(socket_.SendMessage(batch.header));
    return socket_.Send(batch.bytes());
  }

  void Finish(const Status& /*status*/) override { socket_.Shutdown(); }

  // Here a client that closes its side is gone.
  void AwaitEnd() override { socket_.Shutdown(); }

 private:
  const Socket& socket_;
};

class TcpFront final : public Front {
 public:
  TcpFront(Socket listener, LoaderService& service)
      : listener_(std::move(listener)), acceptor_([this, &service] { AcceptStreams(service); }) {}
  ~TcpFront() override { listener_.Shutdown(); }

  uint16_t port() const override { return listener_.LocalPort(); }

 private:
  void AcceptStreams(LoaderService& service) const {
    ThreadSet streams;
    while (std::optional<Socket> accepted = listener_.Accept()) {
      streams.Spawn([&service, socket = *std::move(accepted)](const std::stop_token& stop) {
        const std::stop_callback end(stop, [&socket] { socket.Shutdown(); });
        TcpStream stream(socket);
        service.Serve(stream, /*blank_only=*/true);
      });
    }
  }

  const Socket listener_;
  std::jthread acceptor_;
};

}  // namespace

StatusOr<std::unique_ptr<Front>> StartTcpFront(const Address& address, LoaderService& service) {
  ASSIGN_OR_RETURN(Socket listener, Socket::Listen(address));
  return std::make_unique<TcpFront>(std::move(listener), service);
}

}  // namespace feedbench
