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

namespace feedbench::trainer_client {
namespace {

// Builds a batch, or a part of one, from the replies that carry it.
class Assembly {
 public:
  Assembly(BufferPool& buffers, PartialBatches& partials)
      : buffers_(buffers), partials_(partials) {}

  bool begun() const { return begun_; }
  bool whole() const { return begun_ && unfilled_.empty(); }
  // Nothing if it was a part, and others are still to come.
  std::optional<pipeline::Batch> Take() {
    return part_ ? partials_.End(*part_) : std::move(batch_);
  }

  // Reads the wire format itself, so that the chunk goes straight into the batch's buffer.
  Status AddUncopied(grpc::ByteBuffer& message) {
    using Wire = google::protobuf::internal::WireFormatLite;
    constexpr auto kBytes = Wire::WIRETYPE_LENGTH_DELIMITED;
    grpc::ProtoBufferReader slices(&message);
    google::protobuf::io::CodedInputStream in(&slices);
    uint64_t sent_ns = 0;
    while (const uint32_t tag = in.ReadTag()) {
      if (tag == Wire::MakeTag(LoadReply::kHeaderFieldNumber, kBytes)) {
        if (begun_ || !Wire::ReadMessage(&in, &header_.emplace())) return MalformedReply();
      } else if (tag == Wire::MakeTag(LoadReply::kPartFieldNumber, kBytes)) {
        if (begun_ || !Wire::ReadMessage(&in, &part_.emplace())) return MalformedReply();
      } else if (tag == Wire::MakeTag(LoadReply::kChunkFieldNumber, kBytes)) {
        RETURN_IF_ERROR(Begin());
        RETURN_IF_ERROR(ReadChunk(in));
      } else if (tag == Wire::MakeTag(LoadReply::kSentNsFieldNumber, Wire::WIRETYPE_VARINT)) {
        if (!in.ReadVarint64(&sent_ns)) return MalformedReply();
      } else if (!Wire::SkipField(&in, tag)) {
        return MalformedReply();
      }
    }
    RETURN_IF_ERROR(Begin());
    if (sent_ns > 0) batch_.header.add_message_ns(ToNanos(Now()) - static_cast<int64_t>(sent_ns));
    return {};
  }

  Status AddPlain(grpc::ByteBuffer& message) {
    LoadReply reply;
    if (!grpc::SerializationTraits<LoadReply>::Deserialize(&message, &reply).ok()) {
      return MalformedReply();
    }
    header_ = std::move(*reply.mutable_header());
    RETURN_IF_ERROR(Begin());
    if (reply.chunk().size() != unfilled_.size()) return MalformedReply();
    std::ranges::copy(AsBytes(reply.chunk()), std::exchange(unfilled_, {}).begin());
    return {};
  }

 private:
  Status ReadChunk(google::protobuf::io::CodedInputStream& in) {
    int left = 0;
    if (!in.ReadVarintSizeAsInt(&left) || left > std::ssize(unfilled_)) return MalformedReply();
    while (left > 0) {
      const void* slice = nullptr;
      int size = 0;
      if (!in.GetDirectBufferPointer(&slice, &size)) return MalformedReply();
      size = std::min(size, left);
      StreamingCopy(unfilled_.data(), static_cast<const uint8_t*>(slice), size);
      unfilled_ = unfilled_.subspan(size);
      in.Skip(size);
      left -= size;
    }
    return {};
  }

  // Finds the bytes' place, if that has not been done.
  Status Begin() {
    if (std::exchange(begun_, true)) return {};
    if (header_) RETURN_IF_ERROR(pipeline::CheckHeader(*header_));
    if (part_) {
      ASSIGN_OR_RETURN(unfilled_, partials_.Begin(*part_, std::move(header_)));
      return {};
    }
    if (!header_) return MalformedReply();
    batch_.header = *std::move(header_);
    RETURN_IF_ERROR(batch_.Allocate(buffers_));
    unfilled_ = batch_.bytes();
    return {};
  }

  BufferPool& buffers_;
  PartialBatches& partials_;
  std::optional<BatchHeader> header_;
  std::optional<Part> part_;
  bool begun_ = false;
  pipeline::Batch batch_;
  std::span<uint8_t> unfilled_;
};

// The receiving thread polls the connection's own completion queue, so that it copies each chunk
// while the bytes are still in its cache.
class GrpcConnection final : public Connection {
 public:
  GrpcConnection(const Route& route, const Channel& channel, bool plain, PartialBatches& partials)
      : plain_(plain), partials_(partials), stub_(channel) {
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
      return MalformedReply();
    }
    LoadReply reply;
    grpc::SerializationTraits<LoadReply>::Deserialize(&message, &reply);
    if (!reply.has_session()) return MalformedReply();
    return reply;
  }

  pipeline::NextBatch Receive(BufferPool& buffers) override {
    while (true) {
      Assembly assembly(buffers, partials_);
      while (!assembly.whole()) {
        grpc::ByteBuffer message;
        if (!Read(message)) {
          RETURN_IF_ERROR(Finish());
          return assembly.begun() ? pipeline::NextBatch(MalformedReply()) : std::nullopt;
        }
        RETURN_IF_ERROR(plain_ ? assembly.AddPlain(message) : assembly.AddUncopied(message));
      }
      if (std::optional<pipeline::Batch> batch = assembly.Take()) return batch;
    }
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
    if (unsent_.steps_size() <= kMostStepsInARequest)
      return stream_->Write(std::exchange(unsent_, {}), &unsent_);
    // The credit goes with the last of them.
    LoadRequest part;
    auto& steps = *unsent_.mutable_steps();
    part.mutable_steps()->Add(steps.begin(), steps.begin() + kMostStepsInARequest);
    steps.erase(steps.begin(), steps.begin() + kMostStepsInARequest);
    stream_->Write(part, &unsent_);
  }

  const bool plain_;
  PartialBatches& partials_;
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

std::unique_ptr<Connection> NewGrpcConnection(const Route& route, const Channel& channel,
                                              bool plain, PartialBatches& partials) {
  return std::make_unique<GrpcConnection>(route, channel, plain, partials);
}

}  // namespace feedbench::trainer_client
