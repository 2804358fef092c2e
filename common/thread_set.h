#pragma once

#include <atomic>
#include <list>
#include <stop_token>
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

  // `body` takes a std::stop_token.
  template <typename Body>
  void Spawn(Body body) {
    members_.remove_if([](const Member& member) { return member.ended.load(); });
    Member& member = members_.emplace_back();
    member.thread =
        std::jthread([&member, body = std::move(body)](const std::stop_token& stop) mutable {
          body(stop);
          member.ended = true;
        });
  }

 private:
  struct Member {
    std::atomic<bool> ended = false;
    std::jthread thread;
  };

  std::list<Member> members_;
};

}  // namespace feedbench
