#include "trainer_client/source/lane_splitting.h"

#include <array>

#include <gmock/gmock.h>

namespace feedbench::trainer_client {
namespace {

using std::chrono::milliseconds;

class LaneSplittingTest : public testing::Test {
 protected:
  static constexpr uint64_t kLanes = 4;

  // Batches arrive at one interval from whole lanes, and at another from split ones. Returns how
  // many of the last 120 each server was given by splitting.
  std::array<int, 4> Load(size_t servers, Duration whole, Duration split, bool held = true) {
    constexpr uint64_t kSteps = 600;
    std::array<int, 4> made{};
    Instant at;
    for (uint64_t step = 0; step < kSteps; ++step) {
      const std::optional<size_t> server =
          splitting.Choose(step, step % kLanes, step / kLanes, servers);
      ever_split |= server.has_value();
      if (server && step >= kSteps - 120) ++made.at(*server);
      at += server ? split : whole;
      splitting.Observe({.step = step, .at = at, .prefetch = 8, .held_by_server = held});
    }
    return made;
  }

  LaneSplitting splitting{kLanes};
  bool ever_split = false;
};

TEST_F(LaneSplittingTest, ThreeServersShareFourLanesEvenlyWhereThatGains) {
  EXPECT_THAT(Load(3, milliseconds(15), milliseconds(10)), testing::ElementsAre(40, 40, 40, 0));
  EXPECT_FALSE(splitting.undecided());
}

TEST_F(LaneSplittingTest, IsGivenUpWhereItGainsNothing) {
  EXPECT_THAT(Load(3, milliseconds(15), milliseconds(15)), testing::Each(0));
  EXPECT_TRUE(ever_split);
  EXPECT_FALSE(splitting.undecided());
}

TEST_F(LaneSplittingTest, IsNotTriedUnlessTheServersHoldTheTrainerUp) {
  Load(3, milliseconds(15), milliseconds(10), /*held=*/false);
  EXPECT_FALSE(ever_split);
  EXPECT_FALSE(splitting.undecided());
}

TEST_F(LaneSplittingTest, IsNotTriedWhereTheLanesGoEvenlyIntoTheServers) {
  Load(2, milliseconds(15), milliseconds(10));
  EXPECT_FALSE(ever_split);
}

}  // namespace
}  // namespace feedbench::trainer_client
