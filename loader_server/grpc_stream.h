#pragma once

#include <functional>
#include <memory>
#include <optional>

#include <grpcpp/alarm.h>
#include <grpcpp/server_context.h>
#include <grpcpp/support/async_stream.h>

#include "loader_server/port_config.h"
#include "loader_server/stream.h"

namespace feedbench::loader_server {

// The server's end of one Load call. It has no thread and no lock: the thread that polls its
// completion queue does all that is quick, and a pool does the rest. It destroys itself.
class GrpcStream {
 public:
  using Messages = grpc::ServerAsyncReaderWriter<grpc::ByteBuffer, grpc::ByteBuffer>;

  // What the streams of one completion queue share. It must outlive them.
  struct Port {
    const PortConfig& config;
    LoaderService& service;
    // They open and close sessions.
    WorkerPool::Queue& openers;
    grpc::ServerCompletionQueue& queue;
    // Asks gRPC for the next call.
    std::function<void(grpc::ServerContext*, Messages*, void* tag)> request;
    // Whether to serve one.
    std::function<Status(const grpc::ServerContext&)> admit;
    // Hears of each stream's start and end, as 1 and -1.
    std::function<void(int)> count;
  };

  // Makes one that waits for a call, and that then makes the next.
  static void Listen(const Port& port);

  // Takes whatever the queue yields.
  static void Complete(void* tag, bool ok);

 private:
  // An operation's tag.
  struct Operation {
    GrpcStream* stream;
    void (GrpcStream::*done)(bool ok);
  };

  explicit GrpcStream(const Port& port) : port_(port) {}

  // The tag for an operation that is about to begin.
  void* Begin(Operation& operation);

  void OnAccepted(bool ok);
  void OnReceived(bool ok);
  void OnStarted(bool ok);
  void OnSent(bool ok);
  void OnWoken(bool ok);
  void OnTimer(bool ok);
  void OnFinished(bool ok);
  void OnEnded(bool ok);

  void SendNext();
  void SendChunk(LoadReply reply);
  void Send(const grpc::ByteBuffer& message);
  void Finish(const Status& status);
  // The client has until the config's patience runs out to move the operation that begins now.
  void AwaitClient();
  Status Cause() const;

  const Port& port_;
  grpc::ServerContext call_;
  Messages messages_{&call_};
  int operations_ = 0;
  Operation accepted_{this, &GrpcStream::OnAccepted};
  Operation received_{this, &GrpcStream::OnReceived};
  Operation started_{this, &GrpcStream::OnStarted};
  Operation sent_{this, &GrpcStream::OnSent};
  Operation woken_{this, &GrpcStream::OnWoken};
  Operation timed_{this, &GrpcStream::OnTimer};
  Operation finished_{this, &GrpcStream::OnFinished};
  Operation ended_{this, &GrpcStream::OnEnded};

  // Other threads bring it back to its own with this.
  grpc::Alarm bell_;
  const std::function<void()> wake_ = [this] { Ring(woken_); };
  void Ring(Operation& operation);

  grpc::Alarm timer_;
  bool timer_set_ = false;
  std::optional<Instant> awaiting_since_;
  bool dropped_ = false;
  bool over_ = false;

  grpc::ByteBuffer request_;
  std::optional<Stream> stream_;
  StatusOr<LoadReply> greeting_;
  bool serving_ = false;
  // The one being sent, and what is left of it.
  std::optional<OutgoingPart> outgoing_;
  std::span<uint8_t> rest_;
};

inline grpc::Status ToGrpc(const Status& status) {
  return {static_cast<grpc::StatusCode>(status.code()), std::string(Message(status))};
}

// The client's IP address.
std::string PeerOf(const grpc::ServerContext& call);

}  // namespace feedbench::loader_server
