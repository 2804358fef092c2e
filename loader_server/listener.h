#pragma once

#include <cstdint>

#include "common/clock.h"

namespace feedbench::loader_server {

inline constexpr int kMaxRequestBytes = 64 << 10;

// A listening port that turns connections into Streams. Its destructor ends them all.
class Listener {
 public:
  virtual ~Listener() = default;
  virtual uint16_t port() const = 0;

  // From now on, if it answers health checks.
  virtual void ReportUnhealthy() {}

  // Takes no more connections, and gives those that it has up to `grace` to end.
  virtual void Close(Duration grace) = 0;
};

}  // namespace feedbench::loader_server
