#include "common/link/flow.h"

#include <sys/ioctl.h>
#include <sys/socket.h>

#include <algorithm>
#include <utility>

#include "common/link/settings.h"

namespace feedbench {
namespace {

constexpr double kLargestParcelBytes = 256 << 10;
constexpr double kParcelSeconds = 0.001;
// How much may be queued before the wire.
constexpr Duration kQueue = std::chrono::milliseconds(1);

Duration::rep HalfOf(double seconds) { return FromSeconds(seconds / 2).count(); }

}  // namespace

Wire::Wire(const Link& link)
    : delay_(HalfOf(link.rtt_seconds())),
      bytes_per_second_(link.rate_bytes_per_second()),
      window_bytes_(link.has_window_bytes() ? link.window_bytes() : kUsualTcpWindowBytes),
      segment_bytes_(static_cast<size_t>(
          bytes_per_second_ > 0 ? std::min(bytes_per_second_ * kParcelSeconds, kLargestParcelBytes)
                                : kLargestParcelBytes)),
      jitter_(-HalfOf(link.jitter_seconds()), HalfOf(link.jitter_seconds())) {}

Instant Wire::open_at() const { return free_at_ - kQueue; }

Instant Wire::Depart(size_t bytes, Instant ready) {
  if (bytes_per_second_ == 0) return ready;
  free_at_ =
      std::max(free_at_, ready) + FromSeconds(static_cast<double>(bytes) / bytes_per_second_);
  return free_at_;
}

Duration Wire::NextDelay() { return delay_ + Duration(jitter_(random_)); }

bool Flow::Send(Instant now) {
  if (sent_end_ || now < held_until_ || now < wire_.open_at() || !LookAtSender(now)) return false;
  // Only as many as are needed, because the segment could not have left before the last of them.
  const size_t wanted = std::min({waiting_bytes_, wire_.segment_bytes(), wire_.window_bytes()});
  while (unacknowledged_bytes_ + wanted > wire_.window_bytes() && !acknowledgements_.empty() &&
         acknowledgements_.front().due <= now) {
    ready_at_ = std::max(ready_at_, acknowledgements_.front().due);
    unacknowledged_bytes_ -= acknowledgements_.front().bytes;
    acknowledgements_.pop_front();
  }
  const size_t allowed = std::min(wanted, wire_.window_bytes() - unacknowledged_bytes_);
  if (allowed == 0 && wanted > 0) return false;

  auto bytes = std::make_unique_for_overwrite<uint8_t[]>(allowed);
  const size_t size = std::max<ssize_t>(recv(from_.fd(), bytes.get(), allowed, MSG_DONTWAIT), 0);
  sent_end_ = size == 0;
  waiting_bytes_ -= size;
  unacknowledged_bytes_ += size;
  const Instant departed = wire_.Depart(size, std::max(ready_at_, held_until_));
  segments_.push_back({departed, departed + wire_.NextDelay(), size, std::move(bytes)});
  return true;
}

bool Flow::LookAtSender(Instant now) {
  if (waiting_bytes_ > 0) return true;
  if (!readable_) return false;
  int bytes = 0;
  ioctl(from_.fd(), FIONREAD, &bytes);
  waiting_bytes_ = bytes;
  ready_at_ = now;
  // Those that are long past would otherwise pile up under a window that never fills.
  while (!acknowledgements_.empty() && acknowledgements_.front().due <= now) {
    unacknowledged_bytes_ -= acknowledgements_.front().bytes;
    acknowledgements_.pop_front();
  }
  readable_ = bytes > 0 || closed_;
  return readable_;
}

size_t Flow::Deliver(Instant now, LinkCounters& counters) {
  size_t delivered = 0;
  while (writable_ && now >= held_until_ && !segments_.empty() && segments_.front().due <= now) {
    Segment& segment = segments_.front();
    const bool first_try = !std::exchange(segment.tried, true);
    const ssize_t sent = send(to_.fd(), segment.bytes.get() + segment.delivered,
                              segment.size - segment.delivered, MSG_DONTWAIT | MSG_NOSIGNAL);
    if (segment.size == 0 || (sent < 0 && errno != EAGAIN)) {
      Finish();
      break;
    }
    if (first_try && segment.due > held_until_) {
      counters.set_segments(counters.segments() + 1);
      counters.set_delay_seconds(counters.delay_seconds() + ToSeconds(now - segment.departed));
    }
    delivered += std::max<ssize_t>(sent, 0);
    segment.delivered += std::max<ssize_t>(sent, 0);
    writable_ = segment.delivered == segment.size;
    if (!writable_) {
      // From here on it is the receiver that holds them up, and not the link.
      for (Segment& blocked : segments_) blocked.tried |= blocked.due <= now;
      break;
    }
    const Instant arrived = first_try ? std::max(segment.due, held_until_) : now;
    acknowledgements_.push_back({arrived + wire_.delay(), segment.size});
    segments_.pop_front();
  }
  return delivered;
}

Instant Flow::NextEvent() const {
  Instant next = Instant::max();
  if (writable_ && !segments_.empty()) next = segments_.front().due;
  if (!sent_end_ && (readable_ || waiting_bytes_ > 0)) {
    if (unacknowledged_bytes_ < wire_.window_bytes()) {
      next = std::min(next, wire_.open_at());
    } else if (!acknowledgements_.empty()) {
      next = std::min(next, std::max(acknowledgements_.front().due, wire_.open_at()));
    }
  }
  return std::max(next, held_until_);
}

void Flow::Finish() {
  to_.FinishSending();
  segments_.clear();
  done_ = sent_end_ = true;
}

}  // namespace feedbench
