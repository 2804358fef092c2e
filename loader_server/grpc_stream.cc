#include "loader_server/grpc_stream.h"

#include <algorithm>
#include <utility>

#include <grpcpp/impl/codegen/proto_utils.h>

#include "common/bytes.h"
#include "common/units.h"
#include "loader_server/grpc_encoding.h"

namespace feedbench::loader_server {
namespace {

constexpr size_t kDefaultChunkBytes = 2 << 20;

NextRequest ParseRequest(grpc::ByteBuffer& message) {
  LoadRequest request;
  if (grpc::SerializationTraits<LoadRequest>::Deserialize(&message, &request).ok()) return request;
  return UsageError("a request is not a LoadRequest");
}

}  // namespace

void GrpcStream::Listen(const Port& port) {
  port.count(1);
  auto* stream = new GrpcStream(port);
  stream->call_.AsyncNotifyWhenDone(&stream->ended_);
  port.request(&stream->call_, &stream->messages_, stream->Begin(stream->accepted_));
}

void GrpcStream::Complete(void* tag, bool ok) {
  const auto [stream, done] = *static_cast<Operation*>(tag);
  (stream->*done)(ok);
  if (--stream->operations_ > 0) return;
  const auto destroy = [&port = stream->port_, stream = stream] {
    delete stream;
    port.count(-1);
  };
  // Its session may have to wait for work that is under way.
  stream->serving_ ? stream->port_.openers.Push(destroy) : destroy();
}

void* GrpcStream::Begin(Operation& operation) {
  ++operations_;
  return &operation;
}

void GrpcStream::Ring(Operation& operation) {
  bell_.Set(&port_.queue, gpr_inf_past(GPR_CLOCK_MONOTONIC), &operation);
}

void GrpcStream::OnAccepted(bool ok) {
  if (!ok) return;
  Listen(port_);
  Begin(ended_);
  if (const Status status = port_.admit(call_); !status.ok()) {
    port_.service.NoteRefusal(PeerOf(call_), status);
    return Finish(status);
  }
  stream_.emplace(port_.service, PeerOf(call_), port_.config.blank_only);
  AwaitClient();
  messages_.Read(&request_, Begin(received_));
}

void GrpcStream::OnReceived(bool ok) {
  NextRequest request = ok ? ParseRequest(request_) : std::nullopt;
  if (serving_) {
    if (stream_->Receive(request)) messages_.Read(&request_, Begin(received_));
    return;
  }
  awaiting_since_.reset();
  Begin(started_);
  port_.openers.Push([this, first = std::move(request)] {
    greeting_ = stream_->Start(first);
    Ring(started_);
  });
}

void GrpcStream::OnStarted(bool /*ok*/) {
  if (!greeting_.ok()) return Finish(greeting_.status());
  serving_ = true;
  if (over_) return stream_->Fail(Cause());
  messages_.Read(&request_, Begin(received_));
  Send(Encode(*greeting_));
}

void GrpcStream::OnSent(bool ok) {
  awaiting_since_.reset();
  if (!ok || dropped_) {
    stream_->Fail(Cause());
    return Finish(Cause());
  }
  if (!rest_.empty()) return SendChunk({});
  if (outgoing_) stream_->Sent(*std::exchange(outgoing_, std::nullopt));
  SendNext();
}

void GrpcStream::OnWoken(bool /*ok*/) { SendNext(); }

void GrpcStream::SendNext() {
  std::optional<NextPart> next = stream_->TryNext(wake_);
  if (!next) {
    Begin(woken_);
    return;
  }
  if (!next->ok() || !**next) return Finish(next->status());
  const pipeline::Batch& batch = outgoing_.emplace(***std::move(next)).batch();
  LoadReply first;
  if (outgoing_->offset == 0) *first.mutable_header() = batch.header;
  if (outgoing_->size < batch.header.payload_bytes()) {
    Part& part = *first.mutable_part();
    part.set_step(batch.header.step());
    part.set_offset(outgoing_->offset);
    part.set_payload_bytes(batch.header.payload_bytes());
  }
  if (stream_->open().plain() || batch.bytes().empty()) {
    first.set_chunk(std::string(AsText(batch.bytes())));
    return Send(Encode(first));
  }
  rest_ = outgoing_->bytes();
  SendChunk(std::move(first));
}

void GrpcStream::SendChunk(LoadReply reply) {
  const Open& open = stream_->open();
  const size_t limit = open.chunk_bytes() > 0 ? open.chunk_bytes() : kDefaultChunkBytes;
  const std::span<uint8_t> chunk = rest_.first(std::min(limit, rest_.size()));
  rest_ = rest_.subspan(chunk.size());
  if (open.stamp_messages()) reply.set_sent_ns(ToNanos(Now()));
  Send(EncodeUncopied(reply, chunk, outgoing_->batch().payload));
}

void GrpcStream::Send(const grpc::ByteBuffer& message) {
  AwaitClient();
  messages_.Write(message, Begin(sent_));
}

void GrpcStream::Finish(const Status& status) {
  if (over_) return;
  AwaitClient();
  messages_.Finish(ToGrpc(status), Begin(finished_));
}

void GrpcStream::OnFinished(bool /*ok*/) { awaiting_since_.reset(); }

void GrpcStream::OnEnded(bool /*ok*/) {
  over_ = true;
  if (timer_set_) timer_.Cancel();
  if (serving_) stream_->Fail(Cause());
}

void GrpcStream::AwaitClient() {
  awaiting_since_ = Now();
  if (!timer_set_) OnTimer(true);
}

void GrpcStream::OnTimer(bool /*ok*/) {
  timer_set_ = false;
  if (over_ || !awaiting_since_) return;
  const Duration left = *awaiting_since_ + port_.config.patience - Now();
  if (left <= Duration()) {
    dropped_ = true;
    return call_.TryCancel();
  }
  timer_set_ = true;
  timer_.Set(&port_.queue, std::chrono::system_clock::now() + left, Begin(timed_));
}

Status GrpcStream::Cause() const {
  if (!dropped_) return ClientGone();
  return Error(StatusCode::kDeadlineExceeded, "the client took no data for {}",
               FormatSeconds(ToSeconds(port_.config.patience)));
}

// From "ipv4:HOST:PORT" or "ipv6:[HOST]:PORT", whose brackets newer releases escape.
std::string PeerOf(const grpc::ServerContext& call) {
  std::string host = call.peer();
  host = host.substr(0, host.rfind(':')).substr(host.find(':') + 1);
  const size_t bracket = host.starts_with("%5B") ? 3 : host.starts_with('[') ? 1 : 0;
  return host.substr(bracket, host.size() - 2 * bracket);
}

}  // namespace feedbench::loader_server
