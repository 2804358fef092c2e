#include "loader_server/tcp_listener.h"

#include <utility>

#include <absl/cleanup/cleanup.h>

#include "common/bounded_queue.h"
#include "common/thread_set.h"
#include "loader_server/stream.h"

namespace feedbench::loader_server {
namespace {

// Each takes two threads.
constexpr size_t kMaxTcpStreams = 2048;

NextRequest ReceiveRequest(const Socket& socket) {
  LoadRequest request;
  const Status status = socket.ReceiveMessage(request, kMaxRequestBytes);
  RETURN_IF_ERROR(absl::IsDataLoss(status) ? UsageError("a request is not a LoadRequest") : status);
  // A stream that joins says no more, and ends with the one that opened.
  if (request.has_join()) socket.WaitForeverToReceive();
  return request;
}

// Requests and replies go as the socket's messages. A batch's payload follows its header, unframed.
Status SendBatches(const Socket& socket, Stream& stream) {
  BoundedQueue<bool> woken(1);
  const std::function<void()> wake = [&woken] { woken.Push(true); };
  while (true) {
    const std::optional<NextPart> next = stream.TryNext(wake);
    if (!next) {
      woken.Pop();
      continue;
    }
    if (!next->ok() || !**next) return next->status();
    const OutgoingPart& outgoing = ***next;
    RETURN_IF_ERROR(socket.SendMessage(outgoing.batch().header));
    RETURN_IF_ERROR(socket.Send(outgoing.bytes()));
    stream.Sent(outgoing);
  }
}

Status ServeSocket(const Socket& socket, const PortConfig& config, LoaderService& service) {
  socket.SetTimeout(std::chrono::ceil<std::chrono::seconds>(config.patience));
  Stream stream(service, socket.PeerHost(), /*blank_only=*/true);
  NextRequest first = ReceiveRequest(socket);
  if (first.ok() && !config.token.empty() && !SameSecret((*first)->ticket(), config.token))
    first = Error(StatusCode::kUnauthenticated, "the ticket is wrong");
  ASSIGN_OR_RETURN(const LoadReply greeting, stream.Start(first));
  std::jthread sender;
  // Here a client that closes its side is gone.
  const absl::Cleanup end = [&] {
    stream.Fail(ClientGone());
    socket.Shutdown();
  };
  RETURN_IF_ERROR(socket.SendMessage(greeting));
  RETURN_IF_ERROR(StartingThreads([&] {
    sender = std::jthread([&] {
      stream.Fail(SendBatches(socket, stream));
      socket.Shutdown();
    });
    return Status();
  }));
  while (stream.Receive(ReceiveRequest(socket))) continue;
  return {};
}

class TcpListener final : public Listener {
 public:
  TcpListener(Socket listener, PortConfig config, LoaderService& service)
      : listener_(std::move(listener)),
        config_(std::move(config)),
        acceptor_([this, &service] { AcceptStreams(service); }) {}
  ~TcpListener() override { listener_.Shutdown(); }

  uint16_t port() const override { return listener_.LocalPort(); }

  void Close(Duration /*grace*/) override { listener_.Shutdown(); }

 private:
  void AcceptStreams(LoaderService& service) const {
    ThreadSet streams;
    while (std::optional<Socket> accepted = listener_.Accept()) {
      if (streams.running() >= kMaxTcpStreams) continue;
      streams.Spawn([this, &service, socket = *std::move(accepted)](const std::stop_token& stop) {
        const std::stop_callback end(stop, [&socket] { socket.Shutdown(); });
        ServeSocket(socket, config_, service).IgnoreError();
        socket.Shutdown();
      });
    }
  }

  const Socket listener_;
  const PortConfig config_;
  std::jthread acceptor_;
};

}  // namespace

StatusOr<std::unique_ptr<Listener>> StartTcpListener(const PortConfig& config,
                                                     LoaderService& service) {
  ASSIGN_OR_RETURN(Socket listener, Socket::Listen(config.address));
  return std::make_unique<TcpListener>(std::move(listener), config, service);
}

}  // namespace feedbench::loader_server
