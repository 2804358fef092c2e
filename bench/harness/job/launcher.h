#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>

#include "common/socket.h"
#include "common/status.h"

namespace feedbench::bench {

// This process's part in a job that a launcher started.
struct Launch {
  // "torchrun", "mpirun" or "srun".
  std::string launcher;
  uint32_t rank = 0;
  uint32_t ranks = 0;
  // Where rank 0 listens.
  Address rendezvous;
};

using Variables = std::function<std::optional<std::string>(const char* name)>;

// From the variables that launchers set. Empty unless they speak of two ranks or more.
// `rendezvous` is the option, or empty.
StatusOr<std::optional<Launch>> DetectLaunch(const Variables& variables,
                                             const std::string& rendezvous);

}  // namespace feedbench::bench
