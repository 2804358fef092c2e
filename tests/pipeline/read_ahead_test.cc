#include "pipeline/read_ahead.h"

#include "tests/fixtures.h"

namespace feedbench::pipeline {
namespace {

constexpr uint64_t kBatchBytes = 1000;
constexpr ReadAhead::Cost kBatch{.batch_bytes = kBatchBytes};

// In each round, of a second, the read-ahead is filled and as many batches leave as it held.
class Rounds {
 public:
  explicit Rounds(ReadAhead& ahead) : ahead_(ahead) {}

  void Play(int count, bool late, bool idle, Duration slowest_batch = std::chrono::seconds(1)) {
    for (int round = 0; round < count; ++round) {
      for (; ahead_.Fits(kBatch); ++held_) ahead_.Add(kBatch);
      ahead_.Observe(std::chrono::seconds(1), late, idle);
      for (int batch = 0; batch < held_; ++batch) {
        ahead_.Remove(slowest_batch);
        ahead_.Add(kBatch);
      }
    }
  }

 private:
  ReadAhead& ahead_;
  int held_ = 0;
};

TEST(ReadAheadTest, GrowsOnlyWhileBatchesAreLateAndTheStoreIsIdle) {
  MemoryBudget memory(1'000'000);
  ReadAhead ahead(kBatchBytes, &memory, 1);
  Rounds rounds(ahead);
  rounds.Play(5, /*late=*/true, /*idle=*/false);
  rounds.Play(5, /*late=*/false, /*idle=*/true);
  EXPECT_EQ(ahead.bytes(), kBatchBytes);
  rounds.Play(3, true, true);
  EXPECT_EQ(ahead.bytes(), 8 * kBatchBytes);
  EXPECT_TRUE(ahead.growing());
}

TEST(ReadAheadTest, StopsAtTwiceWhatGoesByWhileTheSlowestBatchIsRead) {
  MemoryBudget memory(1'000'000);
  ReadAhead ahead(8 * kBatchBytes, &memory, 1);
  Rounds rounds(ahead);
  rounds.Play(1, true, true, std::chrono::milliseconds(750));
  EXPECT_EQ(ahead.bytes(), 12 * kBatchBytes);
  rounds.Play(5, true, true, std::chrono::milliseconds(500));
  EXPECT_EQ(ahead.bytes(), 12 * kBatchBytes);
  EXPECT_FALSE(ahead.growing());
}

TEST(ReadAheadTest, ASampleDoesNotCountTwiceForItsBlockAndItsBatch) {
  ReadAhead ahead(8 * kBatchBytes, nullptr, 2);
  // Every fourth batch brings the blocks of four.
  const auto cost = [](uint64_t batch) {
    return ReadAhead::Cost{kBatchBytes, batch % 4 == 0 ? 4 * kBatchBytes : 0};
  };
  uint64_t batches = 0;
  while (ahead.Fits(cost(batches))) ahead.Add(cost(batches++));
  EXPECT_EQ(batches, 8);
  ahead.Remove({});
  EXPECT_FALSE(ahead.Fits({kBatchBytes, 5 * kBatchBytes}));
}

TEST(ReadAheadTest, StopsAtItsShareOfTheBudgetAndGivesThatBack) {
  MemoryBudget memory(1'000'000);
  {
    ReadAhead ahead(kBatchBytes, &memory, /*memory_per_byte=*/2);
    Rounds(ahead).Play(30, true, true);
    EXPECT_EQ(ahead.bytes(), kBatchBytes + 300'000);
    EXPECT_TRUE(ahead.out_of_memory());
    EXPECT_FALSE(ahead.growing());
  }
  EXPECT_EQ(memory.claimed(), 0);
}

TEST(ReadAheadTest, OneThatWasGivenStaysAndStillTakesOneBatch) {
  ReadAhead ahead(1, nullptr, 1);
  EXPECT_TRUE(ahead.Fits(kBatch));
  Rounds(ahead).Play(5, true, true);
  EXPECT_EQ(ahead.bytes(), 1);
}

}  // namespace
}  // namespace feedbench::pipeline
