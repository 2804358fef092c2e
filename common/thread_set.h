#pragma once

#include <atomic>
#include <list>
#include <stop_token>
#include <system_error>
#include <thread>
#include <utility>

namespace feedbench {

// Owns a thread for each connection, and lets go of those that have ended. One thread spawns.
// The destructor asks them all to stop, and waits for them.
class ThreadSet {
 public:
  ~ThreadSet() {
    for (Member& member : members_) member.thread.request_stop();
  }

  // `body` takes a std::stop_token. False, with the body dropped, if no thread could be started.
  template <typename Body>
  bool Spawn(Body body) {
    Reap();
    Member& member = members_.emplace_back();
    try {
      member.thread =
          std::jthread([&member, body = std::move(body)](const std::stop_token& stop) mutable {
            body(stop);
            member.ended = true;
          });
    } catch (const std::system_error&) {
      member.ended = true;
      return false;
    }
    return true;
  }

  size_t running() {
    Reap();
    return members_.size();
  }

 private:
  struct Member {
    std::atomic<bool> ended = false;
    std::jthread thread;
  };

  void Reap() {
    members_.remove_if([](const Member& member) { return member.ended.load(); });
  }

  std::list<Member> members_;
};

}  // namespace feedbench
