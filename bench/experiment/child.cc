#include "bench/experiment/child.h"

#include <spawn.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <cstring>
#include <filesystem>
#include <thread>

#include "common/program.h"

namespace feedbench {
namespace {

std::vector<std::string> CommandLine(std::string_view program,
                                     const std::vector<std::string>& arguments) {
  std::error_code error;
  std::vector<std::string> words = {
      std::filesystem::read_symlink("/proc/self/exe", error).replace_filename(program)};
  words.insert(words.end(), arguments.begin(), arguments.end());
  return words;
}

std::vector<std::string> ChildEnvironment() {
  std::vector<std::string> variables = {fmt::format("{}={}", kParentVariable, getpid())};
  for (char** variable = environ; *variable != nullptr; ++variable) {
    variables.emplace_back(*variable);
  }
  return variables;
}

std::vector<char*> Pointers(std::vector<std::string>& strings) {
  std::vector<char*> pointers(strings.size() + 1);
  for (size_t i = 0; i < strings.size(); ++i) pointers[i] = strings[i].data();
  return pointers;
}

}  // namespace

StatusOr<std::unique_ptr<Child>> Child::Spawn(std::string_view program,
                                              const std::vector<std::string>& arguments,
                                              int channel_fd) {
  std::array<int, 2> ends{};
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0) {
    return SystemError(errno, "making a socket pair");
  }
  Socket ours{Descriptor(ends[0])};
  const Descriptor theirs(ends[1]);

  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, theirs.get(), channel_fd);
  sigset_t blocked;
  sigemptyset(&blocked);
  sigaddset(&blocked, SIGINT);
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  posix_spawnattr_setsigmask(&attributes, &blocked);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK);

  std::vector<std::string> words = CommandLine(program, arguments);
  std::vector<std::string> variables = ChildEnvironment();
  pid_t pid = 0;
  const int error = posix_spawn(&pid, words.front().c_str(), &actions, &attributes,
                                Pointers(words).data(), Pointers(variables).data());
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&actions);
  if (error != 0) return SystemError(error, "starting " + words.front());
  return std::unique_ptr<Child>(new Child(program, pid, std::move(ours)));
}

Child::~Child() {
  if (wait_status_) return;
  // Children hold nothing that needs saving, and this also ends one that is stuck or stopped.
  kill(pid_, SIGKILL);
  waitpid(pid_, nullptr, 0);
}

std::optional<std::string> Child::Fate() {
  // Its sockets close a little before it can be waited for.
  for (int look = 0; !wait_status_ && look < 20; ++look) {
    if (int status = 0; waitpid(pid_, &status, WNOHANG) == pid_) wait_status_ = status;
    std::this_thread::sleep_for(std::chrono::milliseconds(10));
  }
  if (!wait_status_) return std::nullopt;
  const int status = *wait_status_;
  if (WIFEXITED(status)) {
    return fmt::format("{} exited with status {}", program_, WEXITSTATUS(status));
  }
  return fmt::format("{} was killed by signal {} ({})", program_, WTERMSIG(status),
                     strsignal(WTERMSIG(status)));
}

Status BecomeProgram(std::string_view program, const std::vector<std::string>& arguments) {
  std::vector<std::string> words = CommandLine(program, arguments);
  const std::string doing = "starting " + words.front();
  execv(words.front().c_str(), Pointers(words).data());
  return SystemError(errno, doing);
}

}  // namespace feedbench
