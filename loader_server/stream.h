#pragma once

#include <chrono>
#include <cstdint>
#include <optional>

#include "common/status.h"
#include "pipeline/batch.h"
#include "protos/loader.pb.h"

namespace feedbench {

// A client that neither starts its stream nor takes what is sent to it for this long is dropped.
inline constexpr std::chrono::seconds kClientPatience(60);

using NextRequest = StatusOr<std::optional<LoadRequest>>;

// The server's end of one Load stream. One thread may receive while another sends.
class Stream {
 public:
  virtual ~Stream() = default;

  // Empty once the client has closed its side or the stream has ended.
  virtual NextRequest Receive() = 0;

  virtual Status SendSession(uint64_t id) = 0;

  // Frames the batch as `open` asks. Its payload may stay in use for a while after this returns.
  virtual Status SendBatch(const Batch& batch, const Open& open) = 0;

  // The sender's last call.
  virtual void Finish(const Status& status) = 0;

  // Waits until the stream is finished or its client is gone.
  virtual void AwaitEnd() = 0;
};

// A listening port that turns connections into Streams. Its destructor ends them all.
class Front {
 public:
  virtual ~Front() = default;
  virtual uint16_t port() const = 0;
};

}  // namespace feedbench
