// Uses completion queues. The callback API naps for 100 ms after a second without events, which
// would pass for network time under a slow step.

#include "loader_server/grpc_front.h"

#include <algorithm>
#include <condition_variable>
#include <functional>
#include <utility>

#include <grpcpp/ext/proto_server_reflection_plugin.h>
#include <grpcpp/health_check_service_interface.h>
#include <grpcpp/security/server_credentials.h>
#include <grpcpp/server_builder.h>

#include "common/machine.h"
#include "common/thread_set.h"
#include "loader_server/grpc_encoding.h"
#include "protos/loader.grpc.pb.h"

namespace feedbench {
namespace {

constexpr size_t kDefaultChunkBytes = 2 << 20;
constexpr int kMaxRequestBytes = 64 << 10;
constexpr size_t kMaxPollers = 8;

// The tag of an operation, which lets a thread wait for it.
class Completion {
 public:
  // Until `start_next` returns false, each success starts another operation with this tag, on the
  // polling thread. That spares two thread switches for each. Call it before the first operation.
  void Chain(std::function<bool()> start_next) { start_next_ = std::move(start_next); }

  void Signal(bool ok) {
    const std::scoped_lock lock(mutex_);
    last_progress_ = Now();
    if (ok && start_next_ && start_next_()) return;
    start_next_ = nullptr;
    outcome_ = ok;
    signalled_.notify_one();
  }

  // Whether the operation succeeded. Leaves the tag ready for another.
  bool Wait() {
    std::unique_lock lock(mutex_);
    signalled_.wait(lock, [this] { return outcome_.has_value(); });
    return std::exchange(outcome_, std::nullopt) == true;
  }

  // Cancels the call if an operation outlasts the server's patience.
  bool WaitOrCancel(grpc::ServerContext& call) {
    std::unique_lock lock(mutex_);
    last_progress_ = Now();
    while (!outcome_ && Now() < last_progress_ + kClientPatience) {
      signalled_.wait_until(lock, last_progress_ + kClientPatience);
    }
    const bool in_time = outcome_.has_value();
    lock.unlock();
    if (!in_time) call.TryCancel();
    return Wait();
  }

 private:
  std::mutex mutex_;
  std::condition_variable signalled_;
  std::function<bool()> start_next_;
  Instant last_progress_;
  std::optional<bool> outcome_;
};

class Methods final : public Loader::WithRawMethod_Load<Loader::Service> {
 public:
  explicit Methods(const LoaderService& service) : service_(service) {}

  grpc::Status Describe(grpc::ServerContext* /*call*/, const DescribeRequest* /*request*/,
                        ServerDescription* description) override {
    *description = service_.Describe();
    return grpc::Status::OK;
  }

  grpc::Status Select(grpc::ServerContext* /*call*/, const SelectRequest* request,
                      DatasetSummary* summary) override {
    const StatusOr<DatasetSummary> selected = service_.Describe(*request);
    if (selected.ok()) *summary = *selected;
    return {static_cast<grpc::StatusCode>(selected.status().code()),
            std::string(Message(selected.status()))};
  }

 private:
  const LoaderService& service_;
};

class GrpcStream final : public Stream {
 public:
  // Waits for a client to call Load. False if the server is shutting down.
  bool Accept(Methods& methods, grpc::ServerCompletionQueue& queue) {
    call_.AsyncNotifyWhenDone(&ended_);
    methods.RequestLoad(&call_, &messages_, &queue, &queue, &received_);
    return received_.Wait();
  }

  NextRequest Receive() override {
    grpc::ByteBuffer message;
    messages_.Read(&message, &received_);
    // Between grants of credit there may be a step of any length.
    const bool ok =
        std::exchange(started_, true) ? received_.Wait() : received_.WaitOrCancel(call_);
    if (!ok) return std::nullopt;
    LoadRequest request;
    if (grpc::SerializationTraits<LoadRequest>::Deserialize(&message, &request).ok()) {
      return request;
    }
    return UsageError("a request is not a LoadRequest");
  }

  Status SendSession(uint64_t id) override {
    LoadReply reply;
    reply.set_session(id);
    return Send(Encode(reply));
  }

  Status SendBatch(const Batch& batch, const Open& open) override {
    LoadReply reply;
    *reply.mutable_header() = batch.header;
    std::span<uint8_t> rest = batch.bytes();
    if (open.plain() || rest.empty()) {
      reply.set_chunk(std::string(AsText(rest)));
      return Send(Encode(reply));
    }
    const size_t limit = open.chunk_bytes() > 0 ? open.chunk_bytes() : kDefaultChunkBytes;
    const auto take_chunk = [&] {
      const std::span<uint8_t> chunk = rest.first(std::min(limit, rest.size()));
      rest = rest.subspan(chunk.size());
      return chunk;
    };
    sent_.Chain([&] {
      if (rest.empty()) return false;
      messages_.Write(EncodeUncopied({}, take_chunk(), batch.payload), &sent_);
      return true;
    });
    return Send(EncodeUncopied(reply, take_chunk(), batch.payload));
  }

  void Finish(const Status& status) override {
    // To a client, UNAVAILABLE must mean that it lost the server, and not the server its store.
    const StatusCode code = absl::IsUnavailable(status) ? StatusCode::kAborted : status.code();
    messages_.Finish({static_cast<grpc::StatusCode>(code), std::string(Message(status))}, &sent_);
    sent_.WaitOrCancel(call_);
  }

  void AwaitEnd() override { ended_.Wait(); }

 private:
  Status Send(const grpc::ByteBuffer& message) {
    messages_.Write(message, &sent_);
    return sent_.WaitOrCancel(call_) ? Status() : absl::CancelledError("the client is gone");
  }

  grpc::ServerContext call_;
  grpc::ServerAsyncReaderWriter<grpc::ByteBuffer, grpc::ByteBuffer> messages_{&call_};
  bool started_ = false;
  Completion received_;
  Completion sent_;
  Completion ended_;
};

class GrpcFront final : public Front {
 public:
  GrpcFront(const Address& address, LoaderService& service) : service_(service), methods_(service) {
    grpc::EnableDefaultHealthCheckService(true);
    grpc::reflection::InitProtoReflectionServerBuilderPlugin();
    grpc::ServerBuilder builder;
    builder.AddListeningPort(address.ToString(), grpc::InsecureServerCredentials(), &port_);
    builder.SetMaxReceiveMessageSize(kMaxRequestBytes);
    // Otherwise a second server on the same port would silently take half the clients.
    builder.AddChannelArgument(GRPC_ARG_ALLOW_REUSEPORT, 0);
    builder.AddChannelArgument(GRPC_ARG_HTTP2_MIN_RECV_PING_INTERVAL_WITHOUT_DATA_MS, 500);
    builder.AddChannelArgument(GRPC_ARG_KEEPALIVE_PERMIT_WITHOUT_CALLS, 1);
    // Frees the session of a client whose host has died. Pings queue behind data, so on a slow
    // link a short timeout would drop a healthy client.
    const int patience_ms = static_cast<int>(std::chrono::milliseconds(kClientPatience).count());
    builder.AddChannelArgument(GRPC_ARG_KEEPALIVE_TIME_MS, patience_ms);
    builder.AddChannelArgument(GRPC_ARG_KEEPALIVE_TIMEOUT_MS, patience_ms);
    builder.AddChannelArgument(GRPC_ARG_HTTP2_MAX_PINGS_WITHOUT_DATA, 0);
    builder.RegisterService(&methods_);
    queue_ = builder.AddCompletionQueue();
    server_ = builder.BuildAndStart();
    for (size_t i = 0; i < std::clamp<size_t>(UsableCores() / 2, 1, kMaxPollers); ++i) {
      pollers_.emplace_back([this] { Poll(); });
    }
    if (!server_) return;
    server_->GetHealthCheckService()->SetServingStatus(Loader::service_full_name(), true);
    acceptor_ = std::jthread([this] { AcceptStreams(); });
  }

  ~GrpcFront() override {
    if (server_) {
      server_->Shutdown(std::chrono::system_clock::now());
      acceptor_.join();
    }
    queue_->Shutdown();
  }

  // 0 if the server could not start.
  uint16_t port() const override { return server_ ? port_ : 0; }

 private:
  void Poll() {
    pthread_setname_np(pthread_self(), "grpc-poll");
    void* tag = nullptr;
    for (bool ok = false; queue_->Next(&tag, &ok);) static_cast<Completion*>(tag)->Signal(ok);
  }

  void AcceptStreams() {
    ThreadSet streams;
    while (true) {
      auto stream = std::make_unique<GrpcStream>();
      if (!stream->Accept(methods_, *queue_)) return;
      streams.Spawn([this, stream = std::move(stream)](const std::stop_token&) {
        service_.Serve(*stream, /*blank_only=*/false);
      });
    }
  }

  LoaderService& service_;
  Methods methods_;
  int port_ = 0;
  std::unique_ptr<grpc::ServerCompletionQueue> queue_;
  std::unique_ptr<grpc::Server> server_;
  std::vector<std::jthread> pollers_;
  std::jthread acceptor_;
};

}  // namespace

StatusOr<std::unique_ptr<Front>> StartGrpcFront(const Address& address, LoaderService& service) {
  // gRPC only logs why it cannot listen, so find out first.
  RETURN_IF_ERROR(Socket::Listen(address).status());
  auto front = std::make_unique<GrpcFront>(address, service);
  if (front->port() != 0) return front;
  return Error(StatusCode::kUnavailable, "gRPC cannot listen on {}", address.ToString());
}

}  // namespace feedbench
