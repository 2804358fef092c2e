#include "loader_server/grpc_stream.h"

#include <algorithm>
#include <utility>

#include <grpcpp/impl/codegen/proto_utils.h>

#include "common/bytes.h"
#include "common/units.h"
#include "loader_server/grpc_encoding.h"

namespace feedbench {
namespace {

constexpr size_t kDefaultChunkBytes = 2 << 20;

}  // namespace

void Completion::Chain(std::function<bool()> start_next) {
  const std::scoped_lock lock(mutex_);
  start_next_ = std::move(start_next);
}

void Completion::Signal(bool ok) {
  const std::scoped_lock lock(mutex_);
  last_progress_ = Now();
  if (ok && start_next_ && start_next_()) return;
  start_next_ = nullptr;
  outcome_ = ok;
  signalled_.notify_one();
}

bool Completion::Wait() {
  std::unique_lock lock(mutex_);
  signalled_.wait(lock, [this] { return outcome_.has_value(); });
  return std::exchange(outcome_, std::nullopt) == true;
}

bool Completion::EndsInTime(Duration patience) {
  std::unique_lock lock(mutex_);
  last_progress_ = Now();
  while (!outcome_ && Now() < last_progress_ + patience) {
    signalled_.wait_until(lock, last_progress_ + patience);
  }
  return outcome_.has_value();
}

bool Completion::ended() {
  const std::scoped_lock lock(mutex_);
  return outcome_.has_value();
}

bool GrpcStream::Accept(const Request& request) {
  call_.AsyncNotifyWhenDone(&ended_);
  request(&call_, &messages_, &received_);
  return received_.Wait();
}

void GrpcStream::Refuse(const Status& reason) { messages_.Finish(ToGrpc(reason), &sent_); }

std::string GrpcStream::Peer() const { return PeerOf(call_); }

NextRequest GrpcStream::Receive() {
  grpc::ByteBuffer message;
  messages_.Read(&message, &received_);
  // Between grants of credit there may be a step of any length.
  if (std::exchange(started_, true) ? !received_.Wait() : !Await(received_).ok()) {
    return std::nullopt;
  }
  LoadRequest request;
  if (grpc::SerializationTraits<LoadRequest>::Deserialize(&message, &request).ok()) return request;
  return UsageError("a request is not a LoadRequest");
}

Status GrpcStream::SendReply(const LoadReply& reply) { return Send(Encode(reply)); }

Status GrpcStream::SendBatch(const Batch& batch, const Open& open) {
  LoadReply first;
  *first.mutable_header() = batch.header;
  std::span<uint8_t> rest = batch.bytes();
  if (open.plain() || rest.empty()) {
    first.set_chunk(std::string(AsText(rest)));
    return SendReply(first);
  }
  const size_t limit = open.chunk_bytes() > 0 ? open.chunk_bytes() : kDefaultChunkBytes;
  const auto with_chunk = [&](LoadReply reply) {
    const std::span<uint8_t> chunk = rest.first(std::min(limit, rest.size()));
    rest = rest.subspan(chunk.size());
    if (open.stamp_messages()) reply.set_sent_ns(ToNanos(Now()));
    return EncodeUncopied(reply, chunk, batch.payload);
  };
  const grpc::ByteBuffer message = with_chunk(std::move(first));
  sent_.Chain([&] {
    if (rest.empty()) return false;
    messages_.Write(with_chunk({}), &sent_);
    return true;
  });
  return Send(message);
}

void GrpcStream::Finish(const Status& status) {
  messages_.Finish(ToGrpc(status), &sent_);
  Await(sent_).IgnoreError();
}

Status GrpcStream::Send(const grpc::ByteBuffer& message) {
  messages_.Write(message, &sent_);
  return Await(sent_);
}

Status GrpcStream::AwaitEnd() {
  ended_.Wait();
  return Cause();
}

Status GrpcStream::Await(Completion& operation) {
  if (!operation.EndsInTime(patience_)) {
    dropped_ = true;
    call_.TryCancel();
  }
  return operation.Wait() && !dropped_ ? Status() : Cause();
}

Status GrpcStream::Cause() const {
  if (!dropped_) return ClientGone();
  return Error(StatusCode::kDeadlineExceeded, "the client took no data for {}",
               FormatSeconds(ToSeconds(patience_)));
}

// From "ipv4:HOST:PORT" or "ipv6:[HOST]:PORT", whose brackets newer releases escape.
std::string PeerOf(const grpc::ServerContext& call) {
  std::string host = call.peer();
  host = host.substr(0, host.rfind(':')).substr(host.find(':') + 1);
  const size_t bracket = host.starts_with("%5B") ? 3 : host.starts_with('[') ? 1 : 0;
  return host.substr(bracket, host.size() - 2 * bracket);
}

}  // namespace feedbench
