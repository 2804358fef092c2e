
#include <hwy/targets.h>

#include "common/file.h"
#include "pipeline/image/decoder.h"
#include "pipeline/image/jpeg_encoder.h"
#include "pipeline/image/resize.h"
#include "pipeline/random.h"
#include "tests/fixtures.h"

namespace feedbench::pipeline {
namespace {

std::vector<uint8_t> Packed(const Pixels& pixels, const Region& region) {
  std::vector<uint8_t> packed;
  for (int y = region.y; y < region.y + region.size.height; ++y) {
    const uint8_t* row = pixels.Row(y) + region.x * kChannels;
    packed.insert(packed.end(), row, row + region.size.width * kChannels);
  }
  return packed;
}

StatusOr<std::vector<uint8_t>> Decode(const std::string& file, const Region& region) {
  Scratch scratch;
  ASSIGN_OR_RETURN(const std::unique_ptr<ImageDecoder> image, OpenImage(AsBytes(file)));
  ASSIGN_OR_RETURN(const Pixels pixels, image->Decode(region, scratch));
  return Packed(pixels, {.size = region.size});
}

Region RandomRegion(Size size, Random& random) {
  const int x = random.Below(size.width);
  const int y = random.Below(size.height);
  return {x, y, {1 + random.Below(size.width - x), 1 + random.Below(size.height - y)}};
}

Axis RandomAxis(Random& random) {
  const int resized = 1 + random.Below(100);
  const int first = random.Below(resized);
  return {0,
          1 + random.Below(random.Below(4) == 0 ? 900 : 90),
          resized,
          first,
          1 + random.Below(resized - first),
          random.Below(2) == 1};
}

TEST(JpegTest, ACropEqualsThatPartOfTheWholeImage) {
  Random random(1);
  for (const Size chroma : {Size{1, 1}, {2, 1}, {1, 2}, {2, 2}, {4, 1}, {4, 2}, {2, 4}, {3, 1}}) {
    for (int file = 0; file < 12; ++file) {
      const Size size{1 + random.Below(150), 1 + random.Below(150)};
      const std::string jpeg = EncodeJpeg(Noise(size, file), size,
                                          {.chroma_block = chroma, .progressive = file % 3 == 0});
      const std::vector<uint8_t> whole = Must(Decode(jpeg, {.size = size}));
      for (int crop = 0; crop < 40; ++crop) {
        const Region region = RandomRegion(size, random);
        ASSERT_TRUE(Must(Decode(jpeg, region)) ==
                    Packed({whole.data(), size.width * kChannels}, region))
            << fmt::format("chroma {}x{}, file {} of {}x{}, crop {}x{} at {},{}", chroma.width,
                           chroma.height, file, size.width, size.height, region.size.width,
                           region.size.height, region.x, region.y);
      }
    }
  }
}

TEST(JpegTest, ACutOffFileFailsEvenIfTheCropEndsAboveTheCut) {
  const Size size{64, 256};
  for (const bool progressive : {false, true}) {
    const std::string jpeg = EncodeJpeg(Noise(size, 1), size, {.progressive = progressive});
    for (const size_t length : {size_t{100}, jpeg.size() / 2, jpeg.size() - 20}) {
      EXPECT_THAT(Decode(jpeg.substr(0, length), {.size = {8, 8}}),
                  FailsWith(fmt::format("JPEG ends early at byte {}", length)));
    }
    EXPECT_EQ(Must(Decode(jpeg + "a trailer", {.size = {8, 8}})),
              Must(Decode(jpeg, {.size = {8, 8}})));
  }
}

TEST(JpegTest, AHugeHeaderIsRefusedBeforeDecoding) {
  std::string jpeg = EncodeJpeg(Noise({8, 8}, 1), {8, 8}, {});
  jpeg.replace(jpeg.find("\xff\xc0") + 5, 4, "\xea\x60\xea\x60");
  EXPECT_THAT(OpenImage(AsBytes(jpeg)),
              FailsWith("60000x60000 pixels; the limit is 128 megapixels"));
}

TEST(OpenImageTest, NamesWhatItFoundInstead) {
  EXPECT_THAT(OpenImage({}), FailsWith("the file is empty"));
  EXPECT_THAT(OpenImage(AsBytes("\n<!DOCTYPE html>")), FailsWith("HTML"));
  EXPECT_THAT(OpenImage(AsBytes("version https://git-lfs")), FailsWith("Git LFS pointer"));
  EXPECT_THAT(OpenImage(AsBytes("\x89PNG\r\n\x1a\n")), FailsWith("PNG ends early at byte 8"));
  EXPECT_THAT(OpenImage(AsBytes("\x01\x02")), FailsWith("starts with '\\x01\\x02'"));
}

TEST(ResizeTest, EveryInstructionSetGivesTheReferencesBytes) {
  for (const int64_t target : hwy::SupportedAndGeneratedTargets()) {
    hwy::SetSupportedTargetsForTest(target);
    Random random(2);
    for (int round = 0; round < 200; ++round) {
      Filter x;
      Filter y;
      x.Build(RandomAxis(random));
      y.Build(RandomAxis(random));
      const Size size{x.inputs, y.inputs};
      std::vector<uint8_t> rgb = Noise(size, round);
      if (round % 10 == 0) std::ranges::fill(rgb, 255);
      // The spare bytes catch a write past the end.
      std::vector<uint8_t> expected(x.outputs * y.outputs * kChannels + 64, 42);
      std::vector<uint8_t> actual = expected;
      Scratch scratch;
      Resize({rgb.data(), size.width * kChannels, size}, x, y, scratch, actual.data());
      ResizeReference({rgb.data(), size.width * kChannels, size}, x, y, scratch, expected.data());
      ASSERT_TRUE(actual == expected) << hwy::TargetName(target) << ", round " << round;
      ASSERT_TRUE(round % 10 != 0 || std::ranges::count(actual, 255) + 64 == std::ssize(actual));
    }
  }
  hwy::SetSupportedTargetsForTest(0);
}

TEST(ResizeTest, KeepingTheSizeKeepsThePixelsAndMirroringReversesThem) {
  const std::vector<uint8_t> rgb = Noise({50, 1}, 3);
  Filter x;
  Filter y;
  x.Build({0, 50, 50, 0, 50, /*mirrored=*/true});
  y.Build({0, 1, 1, 0, 1});
  Scratch scratch;
  std::vector<uint8_t> out(150);
  Resize({rgb.data(), 150, {50, 1}}, x, y, scratch, out.data());
  for (size_t i = 0; i < out.size(); ++i) EXPECT_EQ(out[i], rgb[(49 - i / 3) * 3 + i % 3]);
}

}  // namespace
}  // namespace feedbench::pipeline
