#include "common/shell.h"

#include <fcntl.h>
#include <poll.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <thread>

#include "common/clock.h"
#include "common/file.h"

namespace feedbench {
namespace {

constexpr size_t kMaxOutputBytes = 1 << 20;

StatusOr<pid_t> Start(std::string command, Descriptor output) {
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, output.get(), STDOUT_FILENO);
  posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
  std::string shell = "/bin/sh";
  std::string flag = "-c";
  const std::array<char*, 4> words = {shell.data(), flag.data(), command.data(), nullptr};
  pid_t pid = 0;
  const int error = posix_spawn(&pid, shell.c_str(), &actions, nullptr, words.data(), environ);
  posix_spawn_file_actions_destroy(&actions);
  if (error != 0) return SystemError(error, "starting " + shell);
  return pid;
}

}  // namespace

StatusOr<std::string> OutputOf(const std::string& command, std::chrono::seconds timeout) {
  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC) != 0) return SystemError(errno, "making a pipe");
  const Descriptor input(ends[0]);
  ASSIGN_OR_RETURN(const pid_t pid, Start(command, Descriptor(ends[1])));

  std::string output;
  std::array<char, 4096> block{};
  int status = 0;
  bool ended = false;
  for (const Instant deadline = Now() + timeout;
       Now() < deadline && output.size() <= kMaxOutputBytes;) {
    pollfd readable{input.get(), POLLIN, 0};
    const ssize_t got =
        poll(&readable, 1, 0) == 1 ? read(input.get(), block.data(), block.size()) : 0;
    if (got > 0) {
      output.append(block.data(), got);
    } else if (ended) {
      if (status == 0) return output;
      return Error(StatusCode::kUnavailable, "it failed with status {}",
                   WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status));
    } else {
      std::this_thread::sleep_for(std::chrono::milliseconds(2));
      ended = waitpid(pid, &status, WNOHANG) == pid;
    }
  }
  if (!ended) {
    kill(pid, SIGKILL);
    waitpid(pid, nullptr, 0);
  }
  return Error(StatusCode::kDeadlineExceeded, "it took over {} s, or printed over 1 MiB",
               timeout.count());
}

}  // namespace feedbench
