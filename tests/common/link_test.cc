#include <array>

#include "common/link/emulator.h"
#include "common/link/settings.h"
#include "tests/fixtures.h"

namespace feedbench {
namespace {

using std::chrono::milliseconds;

constexpr milliseconds kRoundTrip(100);

class LinkEmulatorTest : public testing::Test {
 protected:
  struct Ends {
    Socket client;
    Socket server;
  };

  void Start(const std::string& settings) {
    link = Must(LinkEmulator::Start(FromText<Link>(settings)));
    path = Must(link->PathTo({"127.0.0.1", listener.LocalPort()}));
  }

  Ends Connect() const { return {Must(Socket::Connect(path)), listener.Accept().value()}; }

  static Duration TimeToCarry(size_t bytes, const Socket& from, const Socket& to) {
    const Instant began = Now();
    const std::jthread sender([&] { EXPECT_EQ(from.Send(std::vector<uint8_t>(bytes)), Status()); });
    std::vector<uint8_t> received(bytes);
    EXPECT_EQ(to.Receive(received), Status());
    return Now() - began;
  }

  Socket listener = Must(Socket::Listen({"127.0.0.1", 0}));
  std::unique_ptr<LinkEmulator> link;
  Address path;
  std::array<uint8_t, 1> byte{};
};

TEST_F(LinkEmulatorTest, TakesARoundTripToConnectAndHalfOfOneEachWay) {
  Start("rtt_seconds: 0.1");
  const Instant began = Now();
  const auto [client, server] = Connect();
  TimeToCarry(1, client, server);
  EXPECT_GE(Now() - began, 1.5 * kRoundTrip);
  EXPECT_GE(TimeToCarry(1, server, client), kRoundTrip / 2);
  EXPECT_GE(TimeToCarry(1, client, server), kRoundTrip / 2);
}

TEST_F(LinkEmulatorTest, CarriesManyBytesIntactAndInOrderDespiteJitter) {
  Start("rtt_seconds: 0.02 jitter_seconds: 0.02");
  const Ends ends = Connect();
  const std::vector<uint8_t> sent = Noise({3000, 3000}, 1);
  std::vector<uint8_t> received(sent.size());
  const std::jthread sender([&] {
    for (size_t at = 0; at < sent.size(); at += 10'000) {
      EXPECT_EQ(
          ends.server.Send(std::span(sent).subspan(at, std::min<size_t>(10'000, sent.size() - at))),
          Status());
    }
    ends.server.FinishSending();
  });
  EXPECT_EQ(ends.client.Receive(received), Status());
  EXPECT_TRUE(received == sent);
  EXPECT_EQ(ends.client.ReceiveSome(byte), 0);
  EXPECT_GE(link->counters().delivered_bytes(), sent.size() / 2);
  EXPECT_GT(link->counters().cpu_seconds(), 0);
}

TEST_F(LinkEmulatorTest, ConnectionsTakeTurnsSoThatNeitherEndsEarly) {
  Start("rate_bytes_per_second: 1e5 stall: '0s+1h'");
  const std::array ends = {Connect(), Connect()};
  for (const Ends& each : ends) TimeToCarry(1, each.server, each.client);
  link->ScheduleFaults(Now());
  std::vector<uint8_t> bytes(20'000);
  for (const Ends& each : ends) ASSERT_EQ(each.server.Send(bytes), Status());
  const Instant began = Now();
  link->CancelFaults();
  // Alone, it would take 200 ms.
  ASSERT_EQ(ends[0].client.Receive(bytes), Status());
  EXPECT_GE(Now() - began, milliseconds(300));
}

TEST_F(LinkEmulatorTest, AStallHoldsBytesAndKeepsTheConnection) {
  Start("stall: '0s+300ms'");
  const auto [client, server] = Connect();
  const Instant began = Now();
  link->ScheduleFaults(began);
  std::this_thread::sleep_for(milliseconds(100));
  TimeToCarry(1, client, server);
  EXPECT_GE(Now() - began, milliseconds(300));
}

TEST_F(LinkEmulatorTest, AResetEndsOldConnectionsAndNotNewOnes) {
  Start("reset: '0s'");
  const Ends old = Connect();
  TimeToCarry(1, old.client, old.server);
  link->ScheduleFaults(Now());
  EXPECT_EQ(old.client.ReceiveSome(byte), 0);
  EXPECT_EQ(errno, ECONNRESET);
  EXPECT_EQ(old.server.ReceiveSome(byte), 0);
  const Ends fresh = Connect();
  TimeToCarry(1, fresh.client, fresh.server);
}

TEST_F(LinkEmulatorTest, AnOutageEndsNewConnectionsUntilItIsOver) {
  Start("outage: '0s+1h'");
  link->ScheduleFaults(Now());
  EXPECT_EQ(Connect().client.ReceiveSome(byte), 0);
  link->CancelFaults();
  const Ends fresh = Connect();
  TimeToCarry(1, fresh.client, fresh.server);
}

TEST_F(LinkEmulatorTest, DestroyingItClosesBothEnds) {
  Start("rtt_seconds: 0.1");
  const auto [client, server] = Connect();
  link.reset();
  EXPECT_EQ(client.ReceiveSome(byte), 0);
  EXPECT_EQ(server.ReceiveSome(byte), 0);
}

StatusOr<std::string> Resolved(const std::string& text) {
  auto link = FromText<Link>(text);
  RETURN_IF_ERROR(ResolveLink(link));
  return DescribeLink(link);
}

TEST(LinkSettingsTest, AProfileSuppliesOnlyWhatIsNotGiven) {
  EXPECT_EQ(Must(Resolved("profile: 'cross-region'")), "round trip 60.0 ms ± 1.00 ms at 625 MB/s");
  EXPECT_EQ(Must(Resolved("profile: 'cross-region' jitter_seconds: 0 rtt_seconds: 0.09")),
            "round trip 90.0 ms at 625 MB/s");
}

TEST(LinkSettingsTest, NonsenseIsRefused) {
  EXPECT_THAT(Resolved("rtt_seconds: 1 jitter_seconds: 2"), FailsWith("at most the round trip"));
  EXPECT_THAT(Resolved("stall: '2s'"), FailsWith("stall: '2s' is not of the form START+LENGTH"));
  EXPECT_THAT(Resolved("reset: '2'"), FailsWith("reset: '2' needs a unit"));
  EXPECT_THAT(Resolved("every_seconds: 1"), FailsWith("needs a reset"));
  EXPECT_THAT(Resolved("outage: '1s+2s' every_seconds: 2"), FailsWith("must end before"));
}

TEST(LinkSettingsTest, FaultsComeInOrderAndRepeat) {
  const FaultSchedule schedule = Must(
      FaultSchedule::Parse(FromText<Link>("reset: '3s/1s' stall: '2s+500ms' every_seconds: 10")));
  std::string played;
  for (size_t i = 0; i < 5; ++i)
    played += fmt::format("{} {} ", schedule.At(i)->kind(), schedule.At(i)->at_seconds());
  EXPECT_EQ(played, "reset 1 stall 2 reset 3 reset 11 stall 12 ");
  EXPECT_FALSE(Must(FaultSchedule::Parse(FromText<Link>("reset: '1s'"))).At(1));
}

}  // namespace
}  // namespace feedbench
