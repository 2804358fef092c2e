// Reading shards by the block.

#include <numeric>

#include "common/histogram.h"
#include "pipeline/dataset/block_shuffle.h"
#include "pipeline/pipeline.h"
#include "tests/fixtures.h"

namespace feedbench::pipeline {
namespace {

// Shards of so many records of 100 bytes, each filled with the low byte of its id.
Dataset Shards(const std::vector<int>& counts) {
  Files files;
  int id = 0;
  for (const int count : counts) {
    std::string& shard = files[fmt::format("{:02}.bin", files.size())];
    for (int i = 0; i < count; ++i) shard.append(100, static_cast<char>(id++));
  }
  return Must(InMemory(files, "record_bytes: 100"));
}

std::vector<Batch> ReadAll(const Dataset& dataset, const std::string& spec) {
  Credit credit;
  credit.Grant(100'000);
  return Must(Drain(*Must(OpenReadSource(dataset, FromText<BatchSpec>(spec), credit))));
}

Traffic TrafficOf(const std::vector<Batch>& batches) {
  Traffic total;
  for (const Batch& batch : batches) Merge(batch.header.traffic(), total);
  return total;
}

constexpr const char* kSmallBlocks = "shuffle: true block_bytes: 500 window_bytes: 2000";

TEST(BlockTest, RanksTakeEqualStepsAndEachByteIsReadOnceBesidesPadding) {
  for (const std::vector<int>& counts : {std::vector{1}, {2}, {3, 1}, {64}, {150, 1, 37, 12}}) {
    const Dataset dataset = Shards(counts);
    for (const auto& [ranks, lanes] : {std::pair(1U, 1), {1, 4}, {3, 2}, {8, 5}}) {
      std::vector<uint64_t> unpadded;
      for (uint32_t rank = 0; rank < ranks; ++rank) {
        const std::string recipe = fmt::format("batch_size: 7 {} rank: {} ranks: {} lanes: {}",
                                               kSmallBlocks, rank, ranks, lanes);
        const Schedule schedule(dataset.size(), FromText<Recipe>(recipe));
        const auto batches =
            ReadAll(dataset, fmt::format("recipe {{ {0} }} steps {{ first: {1} count: {1} }}",
                                         recipe, schedule.steps_per_epoch()));
        for (const Batch& batch : batches) {
          const auto& ids = batch.header.sample_ids();
          ASSERT_EQ(ids.size(), schedule.Size(batch.header.step()));
          for (int i = 0; i < ids.size(); ++i) ASSERT_EQ(batch.bytes()[100 * i + 99], ids[i] % 256);
          unpadded.insert(unpadded.end(), ids.begin(),
                          ids.end() - static_cast<int>(schedule.Padding(batch.header.step())));
        }
        const Traffic traffic = TrafficOf(batches);
        EXPECT_EQ(traffic.read_bytes(), 100 * ((dataset.size() + ranks - 1) / ranks));
        EXPECT_EQ(traffic.spent_bytes(), traffic.useful_bytes());
      }
      std::ranges::sort(unpadded);
      std::vector<uint64_t> all(dataset.size());
      std::iota(all.begin(), all.end(), 0);
      EXPECT_EQ(unpadded, all) << ranks << " ranks of " << lanes << " lanes";
    }
  }
}

TEST(BlockTest, OneLaneCanBeMadeElsewhereWithoutReadingTheOthers) {
  const Dataset dataset = Shards({90, 70});
  const std::string recipe = fmt::format("recipe {{ batch_size: 10 lanes: 4 {} }} ", kSmallBlocks);
  const auto all = Contents(
      ReadAll(dataset, recipe + "steps { count: 16 } reads_in_flight: 1 read_ahead_bytes: 1"));
  const auto lane = ReadAll(dataset, recipe + "steps { first: 2 stride: 4 count: 4 }");
  EXPECT_THAT(Contents(lane), testing::ElementsAre(all[2], all[6], all[10], all[14]));
  EXPECT_EQ(TrafficOf(lane).read_bytes(), 40 * 100);
}

TEST(BlockTest, ABatchMixesBlocksAndEpochsDiffer) {
  const Dataset dataset = Shards({500, 500});
  BlockShuffle shuffle(dataset,
                       FromText<Recipe>(fmt::format("batch_size: 10 lanes: 1 {}", kSmallBlocks)));
  const auto blocks = [&](uint64_t step) {
    std::set<uint64_t> seen;
    for (const BlockShuffle::Pick& pick : shuffle.Picks(step)) seen.insert(pick.id / 5);
    return seen;
  };
  double mixed = 0;
  for (uint64_t step = 0; step < 100; ++step)
    mixed += static_cast<double>(blocks(step).size()) / 100;
  // A window is four blocks, of which ten of its twenty samples seldom miss one.
  EXPECT_NEAR(mixed, 3.9, 0.1);
  EXPECT_NE(blocks(0), blocks(100));
}

TEST(BlockTest, AShortGapIsReadThroughAndALongOneIsNot) {
  Index index{.sharded = true,
              .samples = {{0, 10}, {1000, 10}, {900'000, 10}, {900'010, 10}, {0, 10, 1}}};
  index.objects.Add({"a", 1 << 20});
  index.objects.Add({"b", 1 << 20});
  EXPECT_THAT(CutIntoBlocks(WholeDataset(NewMemoryStore({}), std::move(index)), 4 << 20),
              testing::ElementsAre(Block{0, 2}, Block{2, 2}, Block{4, 1}));
}

TEST(BlockTest, ASourceCanBeDroppedAtAnyMoment) {
  const Dataset dataset = Shards({3000});
  const auto spec =
      FromText<BatchSpec>(fmt::format("recipe {{ batch_size: 10 {} }}", kSmallBlocks));
  for (int taken = 0; taken < 40; ++taken) {
    Credit credit;
    credit.Grant(100);
    const auto source = Must(OpenReadSource(dataset, spec, credit));
    for (int i = 0; i < taken; ++i) ASSERT_EQ(Must(source->Next())->samples(), 10);
  }
}

}  // namespace
}  // namespace feedbench::pipeline
