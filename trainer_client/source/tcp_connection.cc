#include "trainer_client/source/tcp_connection.h"

#include <utility>

#include "common/socket.h"

namespace feedbench::trainer_client {
namespace {

constexpr std::chrono::seconds kSilenceTimeout(30);

class TcpConnection final : public Connection {
 public:
  explicit TcpConnection(Socket socket) : socket_(std::move(socket)) {
    socket_.SetTimeout(kSilenceTimeout);
  }

  StatusOr<LoadReply> Start(const LoadRequest& request) override {
    RETURN_IF_ERROR(socket_.SendMessage(request));
    LoadReply reply;
    RETURN_IF_ERROR(socket_.ReceiveMessage(reply));
    return reply;
  }

  pipeline::NextBatch Receive(BufferPool& buffers) override {
    pipeline::Batch batch;
    RETURN_IF_ERROR(socket_.ReceiveMessage(batch.header));
    RETURN_IF_ERROR(pipeline::CheckHeader(batch.header));
    RETURN_IF_ERROR(batch.Allocate(buffers));
    RETURN_IF_ERROR(socket_.Receive(batch.bytes()));
    return batch;
  }

  void Send(const LoadRequest& request) override {
    LoadRequest part;
    for (const uint64_t step : request.steps()) {
      part.add_steps(step);
      if (part.steps_size() == kMostStepsInARequest) SendPart(std::exchange(part, {}));
    }
    part.set_credit(request.credit());
    SendPart(part);
  }

  void Cancel() override { socket_.Shutdown(); }

 private:
  void SendPart(const LoadRequest& part) {
    if (!socket_.SendMessage(part).ok()) Cancel();
  }

  const Socket socket_;
};

}  // namespace

StatusOr<std::unique_ptr<Connection>> NewTcpConnection(const std::string& address) {
  ASSIGN_OR_RETURN(const Address parsed, Address::Parse(address));
  ASSIGN_OR_RETURN(Socket socket, Socket::Connect(parsed));
  return std::make_unique<TcpConnection>(std::move(socket));
}

}  // namespace feedbench::trainer_client
