#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "common/status.h"
#include "pipeline/batch.h"
#include "protos/loader.pb.h"

namespace feedbench {

inline constexpr int kMaxRequestBytes = 64 << 10;

using NextRequest = StatusOr<std::optional<LoadRequest>>;

// To a client, UNAVAILABLE means that it may ask again, here or elsewhere.
inline Status ClientGone() { return absl::UnavailableError("a stream of the session was lost"); }
inline Status ShuttingDown() { return absl::UnavailableError("the server is shutting down"); }

// The server's end of one Load stream. One thread may receive while another sends.
class Stream {
 public:
  virtual ~Stream() = default;

  // The client's IP address.
  virtual std::string Peer() const = 0;

  // Empty once the client has closed its side or the stream has ended.
  virtual NextRequest Receive() = 0;

  virtual Status SendReply(const LoadReply& reply) = 0;

  // Frames the batch as `open` asks. Its payload may stay in use for a while after this returns.
  virtual Status SendBatch(const Batch& batch, const Open& open) = 0;

  // The sender's last call.
  virtual void Finish(const Status& status) = 0;

  // Waits until the stream is finished or its client is gone. Returns why a session that has not
  // ended yet must do so.
  virtual Status AwaitEnd() = 0;
};

// A listening port that turns connections into Streams. Its destructor ends them all.
class Front {
 public:
  virtual ~Front() = default;
  virtual uint16_t port() const = 0;

  // From now on, if it answers health checks.
  virtual void ReportUnhealthy() {}

  // Takes no more connections, and gives those that it has up to `grace` to end.
  virtual void Close(Duration grace) = 0;
};

}  // namespace feedbench
