#include "pipeline/read_ahead.h"

#include "tests/fixtures.h"

namespace feedbench {
namespace {

constexpr uint64_t kBatchCost = 1000;

// Reads as many batches as fit, and hands them all on a second later.
void PlayRounds(ReadAhead& ahead, int rounds, bool late, bool idle) {
  for (int round = 0; round < rounds; ++round) {
    int batches = 0;
    for (; ahead.Fits(kBatchCost); ++batches) ahead.Add(kBatchCost);
    for (; batches > 0; --batches) {
      ahead.Observe(std::chrono::seconds(1), late, idle);
      ahead.Remove(0);
    }
  }
}

TEST(ReadAheadTest, GrowsOnlyWhileBatchesAreLateAndTheStoreIsIdle) {
  MemoryBudget memory(1'000'000);
  ReadAhead ahead(kBatchCost, &memory, 1);
  PlayRounds(ahead, 5, /*late=*/true, /*idle=*/false);
  PlayRounds(ahead, 5, /*late=*/false, /*idle=*/true);
  EXPECT_EQ(ahead.bytes(), kBatchCost);
  PlayRounds(ahead, 2, true, true);
  EXPECT_GT(ahead.bytes(), 4 * kBatchCost);
  EXPECT_TRUE(ahead.growing());
}

TEST(ReadAheadTest, GrowsByTwiceWhatASlowReplyKeptTheStoreFromReading) {
  MemoryBudget memory(1'000'000);
  ReadAhead ahead(kBatchCost, &memory, 1);
  ahead.Add(kBatchCost);
  ahead.Observe(std::chrono::seconds(1), /*late=*/false, /*idle=*/false);
  ahead.Observe(std::chrono::seconds(1), /*late=*/true, /*idle=*/true);
  ahead.Remove(0);
  EXPECT_EQ(ahead.bytes(), 3 * kBatchCost);
}

TEST(ReadAheadTest, StopsAtItsShareOfTheBudgetAndGivesThatBack) {
  MemoryBudget memory(1'000'000);
  {
    ReadAhead ahead(kBatchCost, &memory, /*memory_per_byte=*/2);
    PlayRounds(ahead, 30, true, true);
    EXPECT_EQ(ahead.bytes(), kBatchCost + 300'000);
    EXPECT_TRUE(ahead.out_of_memory());
    EXPECT_FALSE(ahead.growing());
  }
  EXPECT_EQ(memory.claimed(), 0);
}

TEST(ReadAheadTest, OneThatWasGivenStaysAndStillTakesOneBatch) {
  ReadAhead ahead(1, nullptr, 1);
  EXPECT_TRUE(ahead.Fits(kBatchCost));
  PlayRounds(ahead, 5, true, true);
  EXPECT_EQ(ahead.bytes(), 1);
}

}  // namespace
}  // namespace feedbench
