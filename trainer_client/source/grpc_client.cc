#include "trainer_client/source/grpc_client.h"

#include <algorithm>
#include <utility>

#include <google/protobuf/io/coded_stream.h>
#include <google/protobuf/wire_format_lite.h>
#include <grpcpp/create_channel.h>
#include <grpcpp/generic/generic_stub.h>
#include <grpcpp/support/proto_buffer_reader.h>

#include "common/file.h"
#include "common/streaming_copy.h"
#include "protos/loader.grpc.pb.h"

namespace feedbench {
namespace {

constexpr std::chrono::seconds kProbeTimeout(10);
// The server goes through its whole index.
constexpr std::chrono::seconds kSelectTimeout(120);
constexpr int kSocketReadBytes = 256 << 10;
constexpr int kMostProbes = 8;
constexpr std::chrono::milliseconds kProbingTime(200);

std::shared_ptr<grpc::Channel> NewChannel(const std::string& address) {
  grpc::ChannelArguments arguments;
  // Otherwise channels with equal arguments share one socket.
  arguments.SetInt(GRPC_ARG_USE_LOCAL_SUBCHANNEL_POOL, 1);
  arguments.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, 0);
  arguments.SetInt(GRPC_ARG_ENABLE_RETRIES, 0);
  arguments.SetMaxReceiveMessageSize(-1);
  // A socket that never runs dry would otherwise be read 8 KiB at a time.
  arguments.SetInt(GRPC_ARG_TCP_READ_CHUNK_SIZE, kSocketReadBytes);
  arguments.SetInt(GRPC_ARG_TCP_MIN_READ_CHUNK_SIZE, kSocketReadBytes);
  // Notices a frozen server. The answer to a ping queues behind data, so the timeout is generous.
  arguments.SetInt(GRPC_ARG_KEEPALIVE_TIME_MS, 1'000);
  arguments.SetInt(GRPC_ARG_KEEPALIVE_TIMEOUT_MS, 10'000);
  arguments.SetInt(GRPC_ARG_HTTP2_MAX_PINGS_WITHOUT_DATA, 0);
  return grpc::CreateCustomChannel("dns:///" + address, grpc::InsecureChannelCredentials(),
                                   arguments);
}

Status FromGrpc(const grpc::Status& status) {
  return {static_cast<StatusCode>(status.error_code()), status.error_message()};
}

Status Malformed() { return Error(StatusCode::kDataLoss, "it sent a malformed reply"); }

// Builds a batch from the replies that carry it.
class Assembly {
 public:
  explicit Assembly(BufferPool& buffers) : buffers_(buffers) {}

  bool begun() const { return batch_.payload != nullptr; }
  bool whole() const { return begun() && unfilled_.empty(); }
  Batch Take() { return std::move(batch_); }

  // Reads the wire format itself, so that the chunk goes straight into the batch's buffer.
  Status AddUncopied(grpc::ByteBuffer& message) {
    using Wire = google::protobuf::internal::WireFormatLite;
    constexpr auto kBytes = Wire::WIRETYPE_LENGTH_DELIMITED;
    grpc::ProtoBufferReader slices(&message);
    google::protobuf::io::CodedInputStream in(&slices);
    while (const uint32_t tag = in.ReadTag()) {
      if (tag == Wire::MakeTag(LoadReply::kHeaderFieldNumber, kBytes)) {
        BatchHeader header;
        RETURN_IF_ERROR(Wire::ReadMessage(&in, &header) ? Begin(std::move(header)) : Malformed());
      } else if (tag == Wire::MakeTag(LoadReply::kChunkFieldNumber, kBytes)) {
        RETURN_IF_ERROR(ReadChunk(in));
      } else if (!Wire::SkipField(&in, tag)) {
        return Malformed();
      }
    }
    return {};
  }

  Status AddPlain(grpc::ByteBuffer& message) {
    LoadReply reply;
    if (!grpc::SerializationTraits<LoadReply>::Deserialize(&message, &reply).ok()) {
      return Malformed();
    }
    RETURN_IF_ERROR(Begin(std::move(*reply.mutable_header())));
    if (reply.chunk().size() != unfilled_.size()) return Malformed();
    std::ranges::copy(AsBytes(reply.chunk()), std::exchange(unfilled_, {}).begin());
    return {};
  }

 private:
  Status ReadChunk(google::protobuf::io::CodedInputStream& in) {
    int left = 0;
    if (!in.ReadVarintSizeAsInt(&left) || left > std::ssize(unfilled_)) return Malformed();
    while (left > 0) {
      const void* slice = nullptr;
      int size = 0;
      if (!in.GetDirectBufferPointer(&slice, &size)) return Malformed();
      size = std::min(size, left);
      StreamingCopy(unfilled_.data(), static_cast<const uint8_t*>(slice), size);
      unfilled_ = unfilled_.subspan(size);
      in.Skip(size);
      left -= size;
    }
    return {};
  }

  Status Begin(BatchHeader header) {
    if (begun()) return Malformed();
    RETURN_IF_ERROR(CheckHeader(header));
    batch_.header = std::move(header);
    RETURN_IF_ERROR(batch_.Allocate(buffers_));
    unfilled_ = batch_.bytes();
    return {};
  }

  BufferPool& buffers_;
  Batch batch_;
  std::span<uint8_t> unfilled_;
};

// The receiving thread polls the connection's own completion queue, so that it copies each chunk
// while the bytes are still in its cache.
class GrpcConnection final : public Connection {
 public:
  GrpcConnection(const std::string& address, bool plain)
      : plain_(plain),
        stub_(NewChannel(address)),
        stream_(stub_.PrepareCall(&call_, fmt::format("/{}/Load", Loader::service_full_name()),
                                  &queue_)) {}

  ~GrpcConnection() override {
    call_.TryCancel();
    queue_.Shutdown();
    void* tag = nullptr;
    for (bool ok = false; queue_.Next(&tag, &ok);) continue;
  }

  StatusOr<uint64_t> Start(const LoadRequest& request) override {
    stream_->StartCall(this);
    if (Await()) {
      stream_->Write(request, this);
      Await();
    }
    grpc::ByteBuffer message;
    if (!Read(message)) {
      RETURN_IF_ERROR(Finish());
      return Malformed();
    }
    LoadReply reply;
    grpc::SerializationTraits<LoadReply>::Deserialize(&message, &reply);
    if (!reply.has_session()) return Malformed();
    return reply.session();
  }

  NextBatch Receive(BufferPool& buffers) override {
    Assembly assembly(buffers);
    while (!assembly.whole()) {
      grpc::ByteBuffer message;
      if (!Read(message)) {
        RETURN_IF_ERROR(Finish());
        return assembly.begun() ? NextBatch(Malformed()) : std::nullopt;
      }
      RETURN_IF_ERROR(plain_ ? assembly.AddPlain(message) : assembly.AddUncopied(message));
    }
    return assembly.Take();
  }

  void Grant(uint32_t batches) override {
    const std::scoped_lock lock(mutex_);
    unsent_credit_ += batches;
    SendCredit();
  }

  void Cancel() override { call_.TryCancel(); }

 private:
  bool Read(grpc::ByteBuffer& message) {
    stream_->Read(&message, this);
    return Await();
  }

  Status Finish() {
    {
      const std::scoped_lock lock(mutex_);
      finishing_ = true;
    }
    grpc::Status status;
    stream_->Finish(&status, this);
    Await();
    return FromGrpc(status);
  }

  // Waits for the receiving thread's own operation, and meanwhile keeps the credit flowing.
  bool Await() {
    void* tag = nullptr;
    bool ok = false;
    while (queue_.Next(&tag, &ok) && tag == &unsent_credit_) {
      const std::scoped_lock lock(mutex_);
      // After a failed write none may follow.
      writing_ = !ok;
      SendCredit();
    }
    return ok;
  }

  // Needs `mutex_`. gRPC allows one write at a time.
  void SendCredit() {
    if (writing_ || finishing_ || unsent_credit_ == 0) return;
    LoadRequest request;
    request.set_credit(std::exchange(unsent_credit_, 0));
    writing_ = true;
    stream_->Write(request, &unsent_credit_);
  }

  const bool plain_;
  grpc::TemplatedGenericStub<LoadRequest, grpc::ByteBuffer> stub_;
  grpc::CompletionQueue queue_;
  grpc::ClientContext call_;
  std::unique_ptr<grpc::ClientAsyncReaderWriter<LoadRequest, grpc::ByteBuffer>> stream_;

  std::mutex mutex_;
  uint32_t unsent_credit_ = 0;
  bool writing_ = false;
  bool finishing_ = false;
};

}  // namespace

StatusOr<ServerProbe> ProbeServer(const std::string& address) {
  const std::unique_ptr<Loader::Stub> stub = Loader::NewStub(NewChannel(address));
  ServerProbe probe{.round_trip = Duration::max()};
  const Instant began = Now();
  // The first one also connects, so it is never the only one.
  for (int i = 0; i < 2 || (i < kMostProbes && Now() - began < kProbingTime); ++i) {
    grpc::ClientContext call;
    call.set_deadline(std::chrono::system_clock::now() + kProbeTimeout);
    const Instant sent = Now();
    const Status status = FromGrpc(stub->Describe(&call, {}, &probe.description));
    const Duration round_trip = Now() - sent;
    if (!status.ok()) {
      return Error(
          StatusCode::kUnavailable,
          "cannot reach a loader server at {}: {}\nStart one there with `feedbench serve`.",
          address, Message(status));
    }
    if (round_trip >= probe.round_trip) continue;
    probe.round_trip = round_trip;
    probe.clock_offset = FromNanos(probe.description.clock_ns()) - (sent + round_trip / 2);
  }
  return probe;
}

StatusOr<DatasetSummary> SelectOnServer(const std::string& address, const SelectRequest& request) {
  grpc::ClientContext call;
  call.set_deadline(std::chrono::system_clock::now() + kSelectTimeout);
  DatasetSummary summary;
  RETURN_IF_ERROR(FromGrpc(Loader::NewStub(NewChannel(address))->Select(&call, request, &summary)));
  return summary;
}

std::unique_ptr<Connection> NewGrpcConnection(const std::string& address, bool plain) {
  return std::make_unique<GrpcConnection>(address, plain);
}

}  // namespace feedbench
