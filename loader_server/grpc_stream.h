#pragma once

#include <atomic>
#include <condition_variable>
#include <functional>
#include <mutex>
#include <optional>

#include <grpcpp/server_context.h>
#include <grpcpp/support/async_stream.h>

#include "loader_server/stream.h"

namespace feedbench {

// The tag of an operation, which lets a thread wait for it.
class Completion {
 public:
  // Until `start_next` returns false, each success starts another operation with this tag, on the
  // polling thread. That spares two thread switches for each. Call it before the first operation.
  void Chain(std::function<bool()> start_next);

  void Signal(bool ok);

  // Whether the operation succeeded. Leaves the tag ready for another.
  bool Wait();

  // False as soon as an operation has gone on for longer than `patience`.
  bool EndsInTime(Duration patience);

  bool ended();

 private:
  std::mutex mutex_;
  std::condition_variable signalled_;
  std::function<bool()> start_next_;
  Instant last_progress_;
  std::optional<bool> outcome_;
};

class GrpcStream final : public Stream {
 public:
  using Messages = grpc::ServerAsyncReaderWriter<grpc::ByteBuffer, grpc::ByteBuffer>;
  using Request = std::function<void(grpc::ServerContext*, Messages*, Completion*)>;

  explicit GrpcStream(Duration patience) : patience_(patience) {}

  // Waits for the call that `request` asks gRPC for. False if the server is shutting down.
  bool Accept(const Request& request);
  const grpc::ServerContext& call() const { return call_; }

  // In place of serving it, and without waiting. It may be destroyed once it is Gone.
  void Refuse(const Status& reason);
  bool Gone() { return sent_.ended() && ended_.ended(); }

  std::string Peer() const override;
  NextRequest Receive() override;
  Status SendReply(const LoadReply& reply) override;
  Status SendBatch(const Batch& batch, const Open& open) override;
  void Finish(const Status& status) override;
  Status AwaitEnd() override;

 private:
  Status Send(const grpc::ByteBuffer& message);
  // Cancels the call if the operation outlasts the server's patience.
  Status Await(Completion& operation);
  Status Cause() const;

  const Duration patience_;
  grpc::ServerContext call_;
  Messages messages_{&call_};
  bool started_ = false;
  std::atomic<bool> dropped_ = false;
  Completion received_;
  Completion sent_;
  Completion ended_;
};

inline grpc::Status ToGrpc(const Status& status) {
  return {static_cast<grpc::StatusCode>(status.code()), std::string(Message(status))};
}

// The client's IP address.
std::string PeerOf(const grpc::ServerContext& call);

}  // namespace feedbench
