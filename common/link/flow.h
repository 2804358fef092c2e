// How bytes cross an emulated link. One thread does all of it, and nothing here waits.

#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <memory>
#include <random>

#include "common/clock.h"
#include "common/socket.h"
#include "protos/link.pb.h"

namespace feedbench {

// One direction of the link, which all connections share.
class Wire {
 public:
  explicit Wire(const Link& link);

  Duration delay() const { return delay_; }
  size_t window_bytes() const { return window_bytes_; }
  // The most to send at once, so that connections take turns.
  size_t segment_bytes() const { return segment_bytes_; }

  // When it takes another segment.
  Instant open_at() const;

  // Queues a segment that has been there to send since `ready`, and returns when its last byte has
  // left.
  Instant Depart(size_t bytes, Instant ready);

  // The delay, with jitter.
  Duration NextDelay();

 private:
  const Duration delay_;
  const double bytes_per_second_;
  const size_t window_bytes_;
  const size_t segment_bytes_;
  std::uniform_int_distribution<Duration::rep> jitter_;
  std::minstd_rand random_;
  Instant free_at_;
};

// One direction of one connection. Both sockets and the wire must outlive it.
class Flow {
 public:
  // Nothing leaves before `opens_at`.
  Flow(const Socket& from, const Socket& to, Wire& wire, Instant opens_at)
      : from_(from), to_(to), wire_(wire), opens_at_(opens_at), held_until_(opens_at) {}

  // What epoll has said of the two sockets.
  void SenderHasBytes() { readable_ = true; }
  void SenderHasClosed() { readable_ = closed_ = true; }
  void ReceiverHasRoom() { writable_ = true; }

  // Nothing moves until then. It replaces an earlier hold.
  void Hold(Instant until) { held_until_ = std::max(opens_at_, until); }

  // Puts one segment on the wire. False if the sender, the window or the wire does not allow it.
  bool Send(Instant now);

  // Hands on the segments that have arrived, and returns their bytes.
  size_t Deliver(Instant now, LinkCounters& counters);

  // When Send or Deliver will have more to do, if neither socket changes.
  Instant NextEvent() const;

  // The end of the stream has arrived, or the receiver is gone.
  bool done() const { return done_; }

 private:
  struct Segment {
    Instant departed;
    Instant due;
    // 0 for the end of the stream.
    size_t size;
    std::unique_ptr<uint8_t[]> bytes;
    size_t delivered = 0;
    bool tried = false;
  };

  struct Acknowledgement {
    Instant due;
    size_t bytes;
  };

  // False if there is nothing to send, not even the end.
  bool LookAtSender(Instant now);
  void Finish();

  const Socket& from_;
  const Socket& to_;
  Wire& wire_;
  const Instant opens_at_;
  Instant held_until_;

  bool readable_ = true;
  bool closed_ = false;
  bool writable_ = true;
  bool sent_end_ = false;
  bool done_ = false;

  // Bytes that could have left at `ready_at_`. They are timed from then, so that the emulator's own
  // lateness does not lower the rate.
  size_t waiting_bytes_ = 0;
  Instant ready_at_;

  size_t unacknowledged_bytes_ = 0;
  std::deque<Segment> segments_;
  std::deque<Acknowledgement> acknowledgements_;
};

}  // namespace feedbench
