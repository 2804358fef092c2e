// The other programs, which lie beside this one.

#pragma once

#include <sys/types.h>

#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "common/socket.h"
#include "common/status.h"

namespace feedbench {

inline constexpr std::string_view kServerProgram = "feedbench-server";
inline constexpr std::string_view kTrainerProgram = "feedbench-trainer";

// A process that ends when this object or this process does, however that happens. Ctrl-C does not
// reach it. Spawn it from the main thread, because it also ends with the thread that spawned it.
class Child {
 public:
  // The other end of channel() becomes its descriptor `channel_fd`.
  static StatusOr<std::unique_ptr<Child>> Spawn(std::string_view program,
                                                const std::vector<std::string>& arguments,
                                                int channel_fd);
  Child(const Child&) = delete;
  ~Child();

  const Socket& channel() const { return channel_; }

  // How it ended, such as "feedbench-server was killed by signal 9 (Killed)", if it does so within
  // a moment.
  std::optional<std::string> Fate();

 private:
  Child(std::string_view program, pid_t pid, Socket channel)
      : program_(program), pid_(pid), channel_(std::move(channel)) {}

  const std::string program_;
  const pid_t pid_;
  const Socket channel_;
  std::optional<int> wait_status_;
};

// Replaces this process. Returns only on failure.
Status BecomeProgram(std::string_view program, const std::vector<std::string>& arguments);

}  // namespace feedbench
