#include "pipeline/dataset/schedule.h"

#include <numeric>

#include "tests/fixtures.h"

namespace feedbench::pipeline {
namespace {

using testing::ElementsAre;

std::vector<uint64_t> EpochIds(uint64_t samples, const Recipe& recipe, uint64_t epoch) {
  const Schedule schedule(samples, recipe);
  std::vector<uint64_t> ids;
  for (uint64_t index = 0; index < schedule.steps_per_epoch(); ++index) {
    for (const auto& pick : schedule.Picks(epoch * schedule.steps_per_epoch() + index)) {
      ids.push_back(pick.id);
    }
  }
  return ids;
}

TEST(ScheduleTest, RanksTakeEqualStepsAndTogetherEverySampleOnceBesidesPadding) {
  for (const uint64_t samples : {1, 2, 7, 64, 65, 1000}) {
    for (const uint32_t ranks : {1, 2, 3, 8}) {
      std::vector<uint64_t> unpadded;
      for (uint32_t rank = 0; rank < ranks; ++rank) {
        const auto recipe = FromText<Recipe>(
            fmt::format("batch_size: 5 shuffle: true rank: {} ranks: {}", rank, ranks));
        const std::vector<uint64_t> ids = EpochIds(samples, recipe, 3);
        ASSERT_EQ(ids.size(), (samples + ranks - 1) / ranks);
        const Schedule schedule(samples, recipe);
        const auto padding = static_cast<int>(schedule.Padding(schedule.steps_per_epoch() - 1));
        unpadded.insert(unpadded.end(), ids.begin(), ids.end() - padding);
      }
      std::ranges::sort(unpadded);
      std::vector<uint64_t> all(samples);
      std::iota(all.begin(), all.end(), 0);
      EXPECT_EQ(unpadded, all) << samples << " samples over " << ranks;
    }
  }
}

TEST(ScheduleTest, EverySampleIsAsLikelyInEveryPlace) {
  constexpr int kSamples = 10;
  constexpr int kEpochs = 10'000;
  std::map<std::pair<size_t, uint64_t>, int> counts;
  const auto recipe = FromText<Recipe>("batch_size: 10 shuffle: true");
  for (int epoch = 0; epoch < kEpochs; ++epoch) {
    const std::vector<uint64_t> ids = EpochIds(kSamples, recipe, epoch);
    for (size_t place = 0; place < ids.size(); ++place) ++counts[{place, ids[place]}];
  }
  ASSERT_EQ(counts.size(), kSamples * kSamples);
  // Five standard deviations.
  for (const auto& [cell, count] : counts) EXPECT_NEAR(count, 1000, 150);
}

// If this fails, servers of two versions would disagree: raise kPipelineVersion.
TEST(ScheduleTest, TheShuffleIsTheSameEverywhere) {
  const auto recipe = FromText<Recipe>("batch_size: 4 shuffle: true seed: 7");
  EXPECT_THAT(EpochIds(10, recipe, 1), ElementsAre(9, 7, 2, 4, 6, 0, 3, 8, 1, 5));
  EXPECT_EQ(Schedule(10, recipe).Picks(3).front().seed, 3642079336031410661U);
}

}  // namespace
}  // namespace feedbench::pipeline
