#include "pipeline/image/jpeg_scan.h"

#include "pipeline/image/decoder.h"
#include "pipeline/random.h"
#include "tests/fixtures.h"

namespace feedbench::pipeline {
namespace {

// Grey, colour or CMYK, of any sampling, quality, tables and restart interval. Its blocks range
// from flat to pure noise.
std::string AnyJpeg(Random& random) {
  jpeg_error_mgr errors{};
  jpeg_compress_struct info{};
  info.err = jpeg_std_error(&errors);
  jpeg_create_compress(&info);
  uint8_t* bytes = nullptr;
  unsigned long length = 0;
  jpeg_mem_dest(&info, &bytes, &length);
  info.image_width = 100 + random.Below(60);
  info.image_height = 100 + random.Below(60);
  const int kind = random.Below(4);
  info.input_components = std::array{1, 3, 3, 4}[kind];
  info.in_color_space = std::array{JCS_GRAYSCALE, JCS_RGB, JCS_RGB, JCS_CMYK}[kind];
  jpeg_set_defaults(&info);
  jpeg_set_quality(&info, std::array{75, 90, 97, 100}[random.Below(4)], TRUE);
  info.comp_info[0].h_samp_factor = 1 + random.Below(3);
  info.comp_info[0].v_samp_factor = 1 + random.Below(2);
  info.optimize_coding = random.Below(2);
  info.restart_interval = random.Below(2) * random.Below(20);

  jpeg_start_compress(&info, TRUE);
  std::vector<uint8_t> values(size_t{info.image_width} * info.input_components);
  while (info.next_scanline < info.image_height) {
    for (size_t at = 0; at < values.size(); ++at) {
      values[at] = random.Below(1 << ((at / 50 + info.next_scanline / 16) % 9));
    }
    uint8_t* row = values.data();
    jpeg_write_scanlines(&info, &row, 1);
  }
  jpeg_finish_compress(&info);
  jpeg_destroy_compress(&info);
  const std::unique_ptr<uint8_t, void (*)(void*)> owned(bytes, std::free);
  return std::string(AsText({bytes, length}));
}

struct Band {
  std::vector<uint8_t> values;
  bool taken_over = false;
  bool gave_up = false;
};

// The lower right of the image, so that blocks above and beside it are skipped.
Band DecodeCorner(const std::string& jpeg, JDIMENSION from, bool take_over) {
  jpeg_error_mgr errors{};
  jpeg_decompress_struct info{};
  info.err = jpeg_std_error(&errors);
  errors.output_message = [](j_common_ptr) {};
  jpeg_create_decompress(&info);
  jpeg_mem_src(&info, AsBytes(jpeg).data(), jpeg.size());
  jpeg_read_header(&info, TRUE);
  jpeg_start_decompress(&info);
  JDIMENSION left = from;
  JDIMENSION width = info.output_width - from;
  jpeg_crop_scanline(&info, &left, &width);

  const auto scan = std::make_unique<JpegScan>();
  std::vector<uint8_t> scratch(take_over ? JpegScan::ScratchBytes(info) : 0);
  info.client_data = scan.get();
  if (!scratch.empty()) {
    scan->TakeOver(info, left, scratch.data(), [](j_decompress_ptr self, JBLOCKROW* blocks) {
      static_cast<JpegScan*>(self->client_data)->Decode(blocks);
      return boolean{TRUE};
    });
  }
  jpeg_skip_scanlines(&info, from);
  const size_t stride = size_t{width} * info.output_components;
  std::vector<uint8_t> values(stride * (info.output_height - from));
  for (uint8_t* row = values.data(); info.output_scanline < info.output_height; row += stride) {
    jpeg_read_scanlines(&info, &row, 1);
  }
  jpeg_destroy_decompress(&info);
  return {values, !scratch.empty(), scan->gave_up()};
}

// Leaves the headers and the end marker alone, and makes no marker but those of restarts.
std::string Damaged(std::string jpeg, Random& random) {
  const size_t scan = jpeg.find("\xff\xda") + 20;
  const size_t at = scan + random.Below(static_cast<int>(jpeg.size() - scan - 300));
  if (jpeg[at - 1] == '\xff') return jpeg;
  using std::string_literals::operator""s;
  switch (random.Below(4)) {
    case 0:
      return jpeg.erase(at, random.Below(200));
    case 1:
      return jpeg.insert(at, "\xff\0\xff\0\xff\0"s);
    case 2:
      return jpeg.insert(at, {'\xff', static_cast<char>(JPEG_RST0 + random.Below(8))});
    default:
      jpeg[at] = static_cast<char>(random.Below(255));
      return jpeg;
  }
}

TEST(JpegScanTest, GivesLibjpegsOwnPixels) {
  Random random(1);
  int taken_over = 0;
  for (int file = 0; file < 150; ++file) {
    const std::string jpeg = AnyJpeg(random);
    const JDIMENSION from = random.Below(90);
    const Band ours = DecodeCorner(jpeg, from, true);
    ASSERT_FALSE(ours.gave_up) << "file " << file;
    ASSERT_TRUE(ours.values == DecodeCorner(jpeg, from, false).values) << "file " << file;
    taken_over += ours.taken_over ? 1 : 0;
  }
  EXPECT_GT(taken_over, 100);
}

TEST(JpegScanTest, ADamagedScanGetsLibjpegsOwnPixelsOrIsGivenUp) {
  Random random(2);
  int given_up = 0;
  for (int file = 0; file < 300; ++file) {
    const std::string jpeg = Damaged(AnyJpeg(random), random);
    const JDIMENSION from = random.Below(90);
    const Band ours = DecodeCorner(jpeg, from, true);
    ASSERT_TRUE(ours.gave_up || ours.values == DecodeCorner(jpeg, from, false).values)
        << "file " << file;
    given_up += ours.gave_up ? 1 : 0;
  }
  EXPECT_THAT(given_up, testing::AllOf(testing::Gt(50), testing::Lt(250)));
}

TEST(JpegScanTest, WhatItGivesUpIsDecodedAgainByLibjpeg) {
  Random random(3);
  int checked = 0;
  for (int file = 0; file < 60; ++file) {
    const std::string jpeg = Damaged(AnyJpeg(random), random);
    const std::unique_ptr<ImageDecoder> image = Must(OpenImage(AsBytes(jpeg)));
    const std::vector<uint8_t> expected = DecodeCorner(jpeg, 0, false).values;
    std::vector<uint8_t> actual(image->size().pixels() * kChannels);
    if (expected.size() != actual.size() || !DecodeCorner(jpeg, 0, true).gave_up) continue;
    Scratch scratch;
    Must(image->Decode({.size = image->size()}, scratch)).CopyTo(actual.data());
    ASSERT_TRUE(actual == expected);
    ++checked;
  }
  EXPECT_GT(checked, 5);
}

}  // namespace
}  // namespace feedbench::pipeline
