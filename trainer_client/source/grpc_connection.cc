#include "trainer_client/source/grpc_connection.h"

#include <algorithm>
#include <utility>

#include <google/protobuf/io/coded_stream.h>
#include <google/protobuf/wire_format_lite.h>
#include <grpcpp/generic/generic_stub.h>
#include <grpcpp/impl/codegen/proto_utils.h>
#include <grpcpp/support/proto_buffer_reader.h>

#include "common/file.h"
#include "common/streaming_copy.h"
#include "trainer_client/source/grpc_channel.h"

namespace feedbench {
namespace {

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
    uint64_t sent_ns = 0;
    while (const uint32_t tag = in.ReadTag()) {
      if (tag == Wire::MakeTag(LoadReply::kHeaderFieldNumber, kBytes)) {
        BatchHeader header;
        RETURN_IF_ERROR(Wire::ReadMessage(&in, &header) ? Begin(std::move(header)) : Malformed());
      } else if (tag == Wire::MakeTag(LoadReply::kChunkFieldNumber, kBytes)) {
        RETURN_IF_ERROR(ReadChunk(in));
      } else if (tag == Wire::MakeTag(LoadReply::kSentNsFieldNumber, Wire::WIRETYPE_VARINT)) {
        if (!in.ReadVarint64(&sent_ns)) return Malformed();
      } else if (!Wire::SkipField(&in, tag)) {
        return Malformed();
      }
    }
    if (sent_ns > 0) batch_.header.add_message_ns(ToNanos(Now()) - static_cast<int64_t>(sent_ns));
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
  GrpcConnection(const Route& route, const Target& server, bool plain)
      : plain_(plain), stub_(NewChannel(route, server)) {
    Authorize(route.access(), call_);
    stream_ = stub_.PrepareCall(&call_, "/feedbench.Loader/Load", &queue_);
  }

  ~GrpcConnection() override {
    call_.TryCancel();
    queue_.Shutdown();
    void* tag = nullptr;
    for (bool ok = false; queue_.Next(&tag, &ok);) continue;
  }

  StatusOr<LoadReply> Start(const LoadRequest& request) override {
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
    return reply;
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

  void Send(const LoadRequest& request) override {
    const std::scoped_lock lock(mutex_);
    unsent_.mutable_steps()->MergeFrom(request.steps());
    unsent_.set_credit(unsent_.credit() + request.credit());
    Flush();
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
    while (queue_.Next(&tag, &ok) && tag == &unsent_) {
      const std::scoped_lock lock(mutex_);
      // After a failed write none may follow.
      writing_ = !ok;
      Flush();
    }
    return ok;
  }

  // Needs `mutex_`. gRPC allows one write at a time.
  void Flush() {
    if (writing_ || finishing_ || unsent_.ByteSizeLong() == 0) return;
    writing_ = true;
    stream_->Write(std::exchange(unsent_, {}), &unsent_);
  }

  const bool plain_;
  grpc::TemplatedGenericStub<LoadRequest, grpc::ByteBuffer> stub_;
  grpc::CompletionQueue queue_;
  grpc::ClientContext call_;
  std::unique_ptr<grpc::ClientAsyncReaderWriter<LoadRequest, grpc::ByteBuffer>> stream_;

  std::mutex mutex_;
  LoadRequest unsent_;
  bool writing_ = false;
  bool finishing_ = false;
};

}  // namespace

std::unique_ptr<Connection> NewGrpcConnection(const Route& route, const Target& server,
                                              bool plain) {
  return std::make_unique<GrpcConnection>(route, server, plain);
}

}  // namespace feedbench
