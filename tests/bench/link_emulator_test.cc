#include "bench/experiment/link_emulator.h"

#include <array>

#include "tests/fixtures.h"

namespace feedbench {
namespace {

constexpr std::chrono::milliseconds kRoundTrip(100);

class LinkEmulatorTest : public testing::Test {
 protected:
  Socket listener = Must(Socket::Listen({"127.0.0.1", 0}));
  std::unique_ptr<LinkEmulator> link = Must(
      LinkEmulator::Start({"127.0.0.1", listener.LocalPort()}, FromText<Link>("rtt_seconds: 0.1")));
  Socket client = Must(Socket::Connect(link->address()));
  Socket server = listener.Accept().value();
  std::array<uint8_t, 1> byte{};
};

TEST_F(LinkEmulatorTest, DelaysEachDirectionByHalfTheRoundTrip) {
  for (const auto& [from, to] : {std::pair(&client, &server), {&server, &client}}) {
    const Instant sent = Now();
    ASSERT_EQ(from->Send(byte), Status());
    ASSERT_EQ(to->Receive(byte), Status());
    EXPECT_GE(Now() - sent, kRoundTrip / 2);
  }
}

TEST_F(LinkEmulatorTest, CarriesManyBytesIntactWithoutPayingTheDelayForEach) {
  const std::vector<uint8_t> sent = Noise({4000, 4000}, 1);
  std::vector<uint8_t> received(sent.size());
  const Instant began = Now();
  const std::jthread sender([&] {
    for (size_t at = 0; at < sent.size(); at += 10'000) {
      EXPECT_EQ(
          server.Send(std::span(sent).subspan(at, std::min<size_t>(10'000, sent.size() - at))),
          Status());
    }
    server.FinishSending();
  });
  EXPECT_EQ(client.Receive(received), Status());
  EXPECT_TRUE(received == sent);
  EXPECT_EQ(client.ReceiveSome(byte), 0);
  EXPECT_LT(Now() - began, 100 * kRoundTrip);
}

TEST_F(LinkEmulatorTest, ConnectionsShareItsRate) {
  link = Must(LinkEmulator::Start({"127.0.0.1", listener.LocalPort()},
                                  FromText<Link>("rate_bytes_per_second: 1e6")));
  const Instant began = Now();
  {
    std::vector<std::jthread> threads;
    for (int connection = 0; connection < 2; ++connection) {
      threads.emplace_back([from = Must(Socket::Connect(link->address()))] {
        EXPECT_EQ(from.Send(std::vector<uint8_t>(100'000)), Status());
      });
      threads.emplace_back([to = listener.Accept().value()] {
        std::vector<uint8_t> received(100'000);
        EXPECT_EQ(to.Receive(received), Status());
      });
    }
  }
  EXPECT_GT(Now() - began, std::chrono::milliseconds(190));
}

TEST_F(LinkEmulatorTest, DestroyingItClosesBothEnds) {
  link.reset();
  EXPECT_EQ(client.ReceiveSome(byte), 0);
  EXPECT_EQ(server.ReceiveSome(byte), 0);
}

}  // namespace
}  // namespace feedbench
