#include "common/link/flow.h"

#include <sys/socket.h>

#include <algorithm>
#include <array>
#include <list>

#include "tests/fixtures.h"

namespace feedbench {
namespace {

using std::chrono::milliseconds;

// Connections over one direction of a link, in simulated time.
class FlowTest : public testing::Test {
 protected:
  // Sends so many bytes on each of several new connections. Returns when each one's last arrived.
  std::vector<Duration> TimesToCarry(size_t bytes, size_t connections, Wire& wire) {
    const Instant began = now_;
    std::list<Connection> all;
    while (all.size() < connections) {
      EXPECT_EQ(all.emplace_back(wire, began).sender[0].Send(std::vector<uint8_t>(bytes)),
                Status());
    }
    std::vector<Duration> times;
    while (times.size() < connections && now_ != Instant::max()) {
      for (bool sent = true; std::exchange(sent, false);) {
        for (Connection& each : all) sent |= each.flow.Send(now_);
      }
      Instant next = wire.open_at() > now_ ? wire.open_at() : Instant::max();
      for (Connection& each : all) {
        const size_t arrived = each.flow.Deliver(now_, counters_);
        std::vector<uint8_t> received(arrived);
        EXPECT_EQ(each.receiver[1].Receive(received), Status());
        each.delivered += arrived;
        if (arrived > 0 && each.delivered == bytes) times.push_back(now_ - began);
        next = std::min(next, each.flow.NextEvent());
      }
      if (times.size() < connections) now_ = std::max(now_, next);
    }
    return times;
  }

 private:
  static std::array<Socket, 2> SocketPair() {
    std::array<int, 2> ends{};
    EXPECT_EQ(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends.data()), 0);
    return {Socket(Descriptor(ends[0])), Socket(Descriptor(ends[1]))};
  }

  struct Connection {
    Connection(Wire& wire, Instant opens_at) : flow(sender[1], receiver[0], wire, opens_at) {}

    std::array<Socket, 2> sender = SocketPair();
    std::array<Socket, 2> receiver = SocketPair();
    Flow flow;
    size_t delivered = 0;
  };

  Instant now_ = Instant(std::chrono::hours(1));
  LinkCounters counters_;
};

TEST_F(FlowTest, AByteTakesHalfARoundTrip) {
  Wire wire(FromText<Link>("rtt_seconds: 0.1"));
  EXPECT_THAT(TimesToCarry(1, 1, wire), testing::ElementsAre(milliseconds(50)));
}

TEST_F(FlowTest, JitterSpreadsTheDelayOverItsWholeRange) {
  Wire wire(FromText<Link>("rtt_seconds: 0.04 jitter_seconds: 0.02"));
  const auto [least, most] = std::ranges::minmax(TimesToCarry(1, 200, wire));
  EXPECT_NEAR(ToSeconds(least), 0.011, 0.001);
  EXPECT_NEAR(ToSeconds(most), 0.029, 0.001);
}

TEST_F(FlowTest, AConnectionCarriesOnlyItsTcpWindowInARoundTrip) {
  Wire wire(FromText<Link>("rtt_seconds: 0.1 window_bytes: 10000"));
  EXPECT_THAT(TimesToCarry(40'000, 2, wire),
              testing::ElementsAre(milliseconds(350), milliseconds(350)));
}

TEST_F(FlowTest, ConnectionsShareTheRate) {
  Wire wire(FromText<Link>("rate_bytes_per_second: 1e6"));
  const std::vector<Duration> times = TimesToCarry(100'000, 2, wire);
  ASSERT_EQ(times.size(), 2);

  EXPECT_NEAR(ToSeconds(times[1]), 0.2, 1e-6);
}

}  // namespace

}  // namespace feedbench
