// Uses completion queues. The callback API naps for 100 ms after a second without events, which
// would pass for network time under a slow step.

#include "loader_server/grpc_front.h"

#include <algorithm>
#include <atomic>
#include <list>
#include <utility>

#include <grpcpp/ext/proto_server_reflection_plugin.h>
#include <grpcpp/health_check_service_interface.h>
#include <grpcpp/resource_quota.h>
#include <grpcpp/security/server_credentials.h>
#include <grpcpp/server_builder.h>

#include "common/machine.h"
#include "common/thread_set.h"
#include "loader_server/grpc_stream.h"
#include "protos/loader.grpc.pb.h"

namespace feedbench {
namespace {

constexpr size_t kMaxPollers = 8;
// For Describe, Select, health and reflection.
constexpr int kMaxUnaryThreads = 512;
constexpr int kMaxCallsPerConnection = 128;
constexpr std::chrono::milliseconds kKeepalive = std::chrono::seconds(60);

class Methods final : public Loader::WithRawMethod_Load<Loader::Service> {
 public:
  Methods(const Door& door, LoaderService& service) : door_(door), service_(service) {}

  Status Admit(const grpc::ServerContext& call) const {
    if (door_.token.empty()) return {};
    const auto given = call.client_metadata().find("authorization");
    if (given == call.client_metadata().end()) {
      return Error(StatusCode::kUnauthenticated,
                   "it wants a token\nPass --token-file, or set FEEDBENCH_TOKEN.");
    }
    if (SameSecret({given->second.data(), given->second.size()}, "Bearer " + door_.token))
      return {};
    return Error(StatusCode::kUnauthenticated, "the token is wrong");
  }

  grpc::Status Describe(grpc::ServerContext* call, const DescribeRequest* request,
                        ServerDescription* description) override {
    if (const Status status = Admit(*call); !status.ok()) return Refuse(*call, status);
    *description = service_.Describe(*request, PeerOf(*call));
    if (door_.blank_only) description->clear_datasets();
    return grpc::Status::OK;
  }

  grpc::Status Select(grpc::ServerContext* call, const SelectRequest* request,
                      DatasetSummary* summary) override {
    if (const Status status = Admit(*call); !status.ok()) return Refuse(*call, status);
    const StatusOr<DatasetSummary> selected =
        door_.blank_only ? BlankOnly() : service_.Describe(*request);
    if (!selected.ok()) return Refuse(*call, selected.status());
    *summary = *selected;
    return grpc::Status::OK;
  }

 private:
  grpc::Status Refuse(const grpc::ServerContext& call, const Status& reason) const {
    service_.NoteRefusal(PeerOf(call), reason);
    return ToGrpc(reason);
  }

  const Door& door_;
  LoaderService& service_;
};

std::shared_ptr<grpc::ServerCredentials> CredentialsOf(const Door& door) {
  if (door.identity.key.empty()) return grpc::InsecureServerCredentials();
  grpc::SslServerCredentialsOptions options(
      door.client_authorities.empty() ? GRPC_SSL_DONT_REQUEST_CLIENT_CERTIFICATE
                                      : GRPC_SSL_REQUEST_AND_REQUIRE_CLIENT_CERTIFICATE_AND_VERIFY);
  options.pem_root_certs = door.client_authorities;
  options.pem_key_cert_pairs = {{door.identity.key, door.identity.certificate}};
  return grpc::SslServerCredentials(options);
}

// Reflection asks for no token, and each of its streams holds a thread for as long as it likes.
class WithoutReflection final : public grpc::ServerBuilderOption {
 public:
  void UpdateArguments(grpc::ChannelArguments* /*arguments*/) override {}
  void UpdatePlugins(std::vector<std::unique_ptr<grpc::ServerBuilderPlugin>>* plugins) override {
    std::erase_if(*plugins,
                  [](const auto& plugin) { return plugin->name() == "proto_server_reflection"; });
  }
};

void SetLimits(grpc::ServerBuilder& builder) {
  builder.SetMaxReceiveMessageSize(kMaxRequestBytes);
  builder.SetResourceQuota(grpc::ResourceQuota().SetMaxThreads(kMaxUnaryThreads));
  builder.AddChannelArgument(GRPC_ARG_MAX_CONCURRENT_STREAMS, kMaxCallsPerConnection);
  // Otherwise a second server on the same port would silently take half the clients.
  builder.AddChannelArgument(GRPC_ARG_ALLOW_REUSEPORT, 0);
  builder.AddChannelArgument(GRPC_ARG_HTTP2_MIN_RECV_PING_INTERVAL_WITHOUT_DATA_MS, 500);
  builder.AddChannelArgument(GRPC_ARG_KEEPALIVE_PERMIT_WITHOUT_CALLS, 1);
  // Frees the session of a client whose host has died. Pings queue behind data, so on a slow link a
  // short timeout would drop a healthy client.
  builder.AddChannelArgument(GRPC_ARG_KEEPALIVE_TIME_MS, static_cast<int>(kKeepalive.count()));
  builder.AddChannelArgument(GRPC_ARG_KEEPALIVE_TIMEOUT_MS, static_cast<int>(kKeepalive.count()));
  builder.AddChannelArgument(GRPC_ARG_HTTP2_MAX_PINGS_WITHOUT_DATA, 0);
}

class GrpcFront final : public Front {
 public:
  GrpcFront(Door door, LoaderService& service)
      : door_(std::move(door)), service_(service), methods_(door_, service) {
    grpc::EnableDefaultHealthCheckService(true);
    grpc::reflection::InitProtoReflectionServerBuilderPlugin();
    grpc::ServerBuilder builder;
    builder.AddListeningPort(door_.address.ToString(), CredentialsOf(door_), &port_);
    SetLimits(builder);
    if (!door_.token.empty() || door_.blank_only)
      builder.SetOption(std::make_unique<WithoutReflection>());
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
      Close(Duration::zero());
      acceptor_.join();
    }
    queue_->Shutdown();
  }

  // 0 if the server could not start.
  uint16_t port() const override { return server_ ? port_ : 0; }

  void ReportUnhealthy() override { server_->GetHealthCheckService()->Shutdown(); }

  void Close(Duration grace) override {
    server_->Shutdown(std::chrono::system_clock::now() + grace);
  }

 private:
  void Poll() {
    pthread_setname_np(pthread_self(), "grpc-poll");
    void* tag = nullptr;
    for (bool ok = false; queue_->Next(&tag, &ok);) {
      streams_made_.load();
      static_cast<Completion*>(tag)->Signal(ok);
    }
  }

  void AcceptStreams() {
    const GrpcStream::Request request = [this](auto* call, auto* messages, Completion* tag) {
      ++streams_made_;
      methods_.RequestLoad(call, messages, queue_.get(), queue_.get(), tag);
    };
    ThreadSet served;
    while (true) {
      auto stream = std::make_shared<GrpcStream>(door_.patience);
      if (!stream->Accept(request)) return;
      const auto serve = [this, stream](const std::stop_token&) {
        service_.Serve(*stream, door_.blank_only);
      };
      Status status = methods_.Admit(stream->call());
      if (status.ok() && (served.running() >= door_.max_streams() || !served.Spawn(serve))) {
        status = Error(StatusCode::kResourceExhausted, "the server has no room for another stream");
      }
      refused_.remove_if([](const auto& earlier) { return earlier->Gone(); });
      if (status.ok()) continue;
      service_.NoteRefusal(stream->Peer(), status);
      refused_.emplace_back(stream)->Refuse(status);
    }
  }

  const Door door_;
  LoaderService& service_;
  Methods methods_;
  int port_ = 0;
  // Orders the making of a stream before its first completion, as gRPC does out of a sanitizer's
  // sight.
  std::atomic<uint64_t> streams_made_ = 0;
  std::unique_ptr<grpc::ServerCompletionQueue> queue_;
  std::unique_ptr<grpc::Server> server_;
  // These take no thread, so that strangers cannot use the threads up.
  std::list<std::shared_ptr<GrpcStream>> refused_;
  std::vector<std::jthread> pollers_;
  std::jthread acceptor_;
};

}  // namespace

StatusOr<std::unique_ptr<Front>> StartGrpcFront(const Door& door, LoaderService& service) {
  // gRPC only logs why it cannot listen, so find out first.
  RETURN_IF_ERROR(Socket::Listen(door.address).status());
  auto front = std::make_unique<GrpcFront>(door, service);
  if (front->port() != 0) return front;
  return Error(StatusCode::kUnavailable, "gRPC cannot listen on {}", door.address.ToString());
}

}  // namespace feedbench
