#include "pipeline/dataset/dataset.h"

#include <numeric>

#include "pipeline/dataset/image_folder.h"
#include "pipeline/dataset/schedule.h"
#include "pipeline/storage/memory_store.h"
#include "tests/fixtures.h"

namespace feedbench {
namespace {

using testing::ElementsAre;

StatusOr<Index> IndexOf(const std::vector<std::string>& keys) {
  std::vector<Object> listing;
  listing.reserve(keys.size());
  for (const std::string& key : keys) listing.push_back({key, 1});
  return IndexImageFolder(listing);
}

std::vector<std::string> Labelled(const Index& index) {
  std::vector<std::string> lines;
  lines.reserve(index.samples.size());
  for (const Sample& sample : index.samples) {
    lines.push_back(fmt::format("{} {}", sample.label, index.objects[sample.object].key));
  }
  return lines;
}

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

TEST(ImageFolderTest, OrdersByClassThenFolderThenName) {
  EXPECT_THAT(
      Labelled(Must(IndexOf({"a-b/1.png", "a/sub/0.jpg", "a/z.JPEG", "B/1.jpg", "a/y.jpg"}))),
      ElementsAre("0 B/1.jpg", "1 a/y.jpg", "1 a/z.JPEG", "1 a/sub/0.jpg", "2 a-b/1.png"));
}

TEST(ImageFolderTest, ClutterIsCountedAndIsNeverAClassOrASample) {
  const Index index =
      Must(IndexOf({"cat/1.jpg", "cat/._1.jpg", "cat/Thumbs.db", ".DS_Store", "README",
                    ".ipynb_checkpoints/1.jpg", "__MACOSX/cat/1.jpg", "cover.png"}));
  EXPECT_THAT(Labelled(index), ElementsAre("0 cat/1.jpg"));
  EXPECT_THAT(index.classes, ElementsAre("cat"));
  EXPECT_EQ(index.ignored_files, 7);
}

TEST(ImageFolderTest, AFlatFolderIsUnlabelled) {
  EXPECT_THAT(Labelled(Must(IndexOf({"2.jpg", "1.jpg"}))), ElementsAre("-1 1.jpg", "-1 2.jpg"));
}

TEST(ImageFolderTest, SaysWhyThereAreNoSamples) {
  EXPECT_THAT(IndexOf({}), FailsWith("it is empty"));
  EXPECT_THAT(IndexOf({"shard-0.tar"}),
              FailsWith("no images, only 1 other file such as shard-0.tar"));
  EXPECT_THAT(IndexOf({"train/cat/1.jpg", "val/cat/1.jpg"}),
              FailsWith("splits, not classes: train and val"));
  EXPECT_THAT(IndexImageFolder({{"huge.png", 3ULL << 30}}), FailsWith("2 GiB"));
}

TEST(FingerprintTest, DependsOnTheFilesAndNotOnWhereTheyAre) {
  Files files = {{"a/1.jpg", "x"}, {"b/2.jpg", "y"}};
  const auto in_memory = [&] {
    return Must(OpenDataset(NewMemoryStore(files), "")).summary.fingerprint();
  };
  const std::string on_disk =
      Must(OpenDataset(TempFolder(files).path().native())).summary.fingerprint();
  EXPECT_EQ(in_memory(), on_disk);
  files["a/1.jpg"] = "longer";
  EXPECT_NE(in_memory(), on_disk);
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
}  // namespace feedbench
