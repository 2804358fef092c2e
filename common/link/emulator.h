#pragma once

#include <list>
#include <memory>
#include <thread>

#include "common/clock.h"
#include "common/socket.h"
#include "protos/link.pb.h"

namespace feedbench {

// A TCP proxy on loopback that gives its connections a link's delay, jitter, rate, window and
// faults. It needs no privilege. docs/network.md says what it does not model.
class LinkEmulator {
 public:
  static StatusOr<std::unique_ptr<LinkEmulator>> Start(const Link& link);
  // Closes every connection.
  ~LinkEmulator();

  // Where to connect instead of `target`. All paths share the link. One thread calls it.
  StatusOr<Address> PathTo(const Address& target);

  // Any thread may call the rest.

  // Plays the link's faults, with their times counted from `origin`.
  void ScheduleFaults(Instant origin);
  // Ends a fault that is under way too.
  void CancelFaults();

  LinkCounters counters() const;

 private:
  class Relay;

  struct Path {
    ~Path() { listener.Shutdown(); }

    Socket listener;
    std::jthread acceptor;
  };

  explicit LinkEmulator(std::unique_ptr<Relay> relay);

  const std::unique_ptr<Relay> relay_;
  std::list<Path> paths_;
};

}  // namespace feedbench
