#include "common/size_search.h"

#include <algorithm>

#include "common/capacity.h"
#include "tests/fixtures.h"

namespace feedbench {
namespace {

// Rounds of 100 ms at a store that gains nothing beyond `knee`, until the search rests.
uint64_t SettledSize(SizeSearch& search, double knee) {
  do {
    search.AddRound(std::min(static_cast<double>(search.size()), knee), 0.1);
  } while (search.growing());
  return search.size();
}

TEST(SizeSearchTest, EndsJustPastTheKneeWhereverThatIs) {
  for (const double knee : {3.0, 50.0, 700.0, 20'000.0}) {
    for (const uint64_t fastest : {2, 4}) {
      SizeSearch search(2, kMostReadsInFlight, fastest);
      const auto size = static_cast<double>(SettledSize(search, knee));
      EXPECT_GE(size, 0.9 * knee);
      EXPECT_LT(size, static_cast<double>(fastest) * knee);
    }
  }
}

TEST(SizeSearchTest, StopsAtItsMost) {
  SizeSearch search(16, 100);
  EXPECT_EQ(SettledSize(search, 1e6), 100);
}

TEST(SizeSearchTest, TriesAgainWhenTheStoreHasChanged) {
  SizeSearch search(16, 1000);
  EXPECT_EQ(SettledSize(search, 16), 16);
  for (int round = 0; round < 50; ++round)
    search.AddRound(std::min(static_cast<double>(search.size()), 128.0), 0.1);
  EXPECT_GE(search.size(), 128);
}

TEST(CapacityTest, LanesLeaveServersIdleOrAreReadMoreThanOnce) {
  EXPECT_DOUBLE_EQ(BusyShareOfServers(4, 3), 2.0 / 3);
  EXPECT_DOUBLE_EQ(ReadsOfSharedLanes(4, 3), 1.5);
  EXPECT_EQ(BusyShareOfServers(8, 4), 1);
  EXPECT_EQ(ReadsOfSharedLanes(8, 4), 1);
}

}  // namespace
}  // namespace feedbench
