#pragma once

#include <cstdint>

#include "common/buffer_pool.h"
#include "pipeline/batch_source.h"
#include "protos/loader.pb.h"

namespace feedbench::trainer_client {

// So many always fit the server's limit on a request.
inline constexpr int kMostStepsInARequest = 4096;

// The client's end of one Load stream, on a socket of its own. Every wait ends when the server
// dies or falls silent.
class Connection {
 public:
  virtual ~Connection() = default;

  // Opens or joins a session, and returns the server's greeting. The first call.
  virtual StatusOr<LoadReply> Start(const LoadRequest& request) = 0;

  // The next batch, in a buffer from `buffers`, with its timeline on the server's clock.
  virtual pipeline::NextBatch Receive(BufferPool& buffers) = 0;

  // Other threads may call these two. The request has steps and credit, and a failure to send it
  // shows in Receive.
  virtual void Send(const LoadRequest& request) = 0;
  virtual void Cancel() = 0;
};

}  // namespace feedbench::trainer_client
