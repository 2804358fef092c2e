#include "pipeline/transform/transform.h"

#include <cmath>

#include "pipeline/transform/crops.h"
#include "tests/fixtures.h"

namespace feedbench::pipeline {
namespace {

TEST(CropTest, EvalTruncatesTheLongSideAndRoundsTheMarginToEven) {
  EXPECT_EQ(WithShortSide({500, 375}, 256), (Size{341, 256}));
  EXPECT_EQ(CentreCrop({341, 256}, {224, 224}).x, 58);
  EXPECT_EQ(CentreCrop({343, 256}, {224, 224}).x, 60);
}

// The means are those of 200,000 draws of torchvision's RandomResizedCrop on a 500x375 image.
TEST(CropTest, TrainCropsAreDistributedAsTorchvisions) {
  constexpr int kDraws = 20'000;
  double area = 0;
  double log_ratio = 0;
  for (int seed = 0; seed < kDraws; ++seed) {
    Random random(seed);
    const auto [x, y, size] = RandomAreaCrop({500, 375}, kUsualScale, kUsualRatio, random);
    ASSERT_TRUE(x >= 0 && x + size.width <= 500 && y >= 0 && y + size.height <= 375);
    area += static_cast<double>(size.pixels()) / (500 * 375);
    log_ratio += std::log(1.0 * size.width / size.height);
  }
  EXPECT_NEAR(area / kDraws, 0.433, 0.006);
  EXPECT_NEAR(log_ratio / kDraws, 0.030, 0.006);
}

TEST(CropTest, AStripThatNoCropFitsGetsACentreCrop) {
  Random random(1);
  const Region crop = RandomAreaCrop({3000, 20}, kUsualScale, kUsualRatio, random);
  EXPECT_EQ(crop.size, (Size{27, 20}));
  EXPECT_EQ(crop.x, 1486);
}

TEST(TransformTest, AListMeansTheSameHoweverItIsTyped) {
  for (const char* text :
       {"resize(32),center_crop([20,30]),flip", " Resize: 32 , Centre-Crop([20, 30]), flip() ",
        "[resize=32, CenterCrop([20,30]), RandomHorizontalFlip]"}) {
    const Transform transform = Must(Transform::Parse(text));
    EXPECT_EQ(transform.text, "resize(32), center_crop([20,30]), flip");
    EXPECT_EQ(transform.fixed_size, (Size{30, 20}));
  }
}

TEST(TransformTest, MistakesAreNamed) {
  EXPECT_THAT(Transform::Parse("resise(3)"), FailsWith("did you mean 'resize'?"));
  EXPECT_THAT(Transform::Parse("resize"), FailsWith("resize: it needs its size"));
  EXPECT_THAT(Transform::Parse("resize(3,4)"), FailsWith("a list goes in [brackets]"));
  EXPECT_THAT(Transform::Parse("resize(0)"), FailsWith("outside the range"));
  EXPECT_THAT(Transform::Parse("resize(3) flip"), FailsWith("a comma is missing"));
  EXPECT_THAT(Transform::Parse("random_crop(3,pading=1)"), FailsWith("did you mean 'padding'?"));
  EXPECT_THAT(Transform::Parse("cpu_time(5)"), FailsWith("needs a unit"));
  EXPECT_THAT(Transform::Parse("normalize,color_jitter(0.1)"), FailsWith("before normalize"));
}

}  // namespace
}  // namespace feedbench::pipeline
