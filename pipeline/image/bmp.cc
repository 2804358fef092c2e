// Windows bitmaps: 1 to 32 bits a pixel, with palettes, bit fields or run lengths.

#include <algorithm>
#include <array>
#include <bit>
#include <cstdlib>

#include "pipeline/image/codecs.h"

namespace feedbench::pipeline {
namespace {

constexpr size_t kFileHeaderBytes = 14;
constexpr uint32_t kCoreHeaderBytes = 12;
constexpr uint32_t kInfoHeaderBytes = 40;

enum Compression : uint32_t { kNone = 0, kRunLength8 = 1, kRunLength4 = 2, kBitFields = 3 };

class Bmp {
 public:
  Status ReadHeader(Bytes bytes) {
    bytes_ = bytes;
    const Bytes header = bytes.subspan(std::min(kFileHeaderBytes, bytes.size()));
    const auto header_bytes = Load<uint32_t>(header);
    if (header.size() < std::max(header_bytes, kCoreHeaderBytes)) return EndsEarly("BMP", bytes);
    const bool core = header_bytes == kCoreHeaderBytes;
    width = core ? Load<uint16_t>(header, 4) : Load<int32_t>(header, 4);
    const int64_t rows = core ? Load<uint16_t>(header, 6) : Load<int32_t>(header, 8);
    height = std::abs(rows);
    top_down_ = rows < 0;
    bits_ = Load<uint16_t>(header, core ? 10 : 14);
    compression_ = core ? kNone : Load<uint32_t>(header, 16);
    if ((!core && header_bytes < kInfoHeaderBytes) || !Supported()) {
      return Error(StatusCode::kDataLoss,
                   "a BMP of {} bits a pixel with compression {} is not supported", bits_,
                   compression_);
    }

    masks_ =
        bits_ == 16 ? std::array{0x7c00U, 0x3e0U, 0x1fU} : std::array{0xff0000U, 0xff00U, 0xffU};
    for (size_t channel = 0; compression_ == kBitFields && channel < kChannels; ++channel) {
      masks_[channel] = Load<uint32_t>(header, kInfoHeaderBytes + 4 * channel);
    }
    const size_t palette_bytes =
        bits_ <= 8 ? ReadPalette(header.subspan(header_bytes),
                                 core ? 0 : Load<uint32_t>(header, 32), core ? 3 : 4)
                   : 0;
    // Some writers leave the palette out of the offset.
    start_ = Load<uint32_t>(bytes, 10);
    if (start_ <= kFileHeaderBytes + header_bytes)
      start_ = kFileHeaderBytes + header_bytes + palette_bytes;
    return start_ < bytes.size() ? Status() : EndsEarly("BMP", bytes);
  }

  Status Decode(uint8_t* rgb) const {
    if (compression_ == kRunLength8 || compression_ == kRunLength4) return DecodeRuns(rgb);
    const size_t row_bytes = (width * bits_ + 7) / 8;
    const size_t stride = (row_bytes + 3) / 4 * 4;
    if (start_ + stride * (height - 1) + row_bytes > bytes_.size()) return EndsEarly("BMP", bytes_);
    for (int64_t y = 0; y < height; ++y) {
      const uint8_t* row = &bytes_[start_ + y * stride];
      for (int64_t x = 0; x < width; ++x) Put(x, y, PixelAt(row, x), rgb);
    }
    return {};
  }

  int64_t width = 0;
  int64_t height = 0;

 private:
  bool Supported() const {
    if (compression_ == kRunLength8 || compression_ == kRunLength4)
      return bits_ == (compression_ == kRunLength8 ? 8 : 4);
    if (bits_ == 16 || bits_ == 24 || bits_ == 32)
      return compression_ == kNone || compression_ == kBitFields;
    return compression_ == kNone && bits_ <= 8 && std::has_single_bit(bits_);
  }

  size_t ReadPalette(Bytes entries, size_t count, size_t entry_bytes) {
    count = std::min<size_t>(count == 0 ? 1 << bits_ : count, palette_.size());
    for (size_t i = 0; i < count; ++i) {
      for (size_t channel = 0; channel < kChannels; ++channel)
        palette_[i][channel] = Load<uint8_t>(entries, i * entry_bytes + 2 - channel);
    }
    return count * entry_bytes;
  }

  Rgb PixelAt(const uint8_t* row, size_t x) const {
    const uint8_t* at = row + x * bits_ / 8;
    if (bits_ <= 8) return palette_[*at >> (8 - bits_ - x * bits_ % 8) & ((1 << bits_) - 1)];
    if (bits_ == 24) return {at[2], at[1], at[0]};
    const uint32_t packed = bits_ == 16 ? Load<uint16_t>({at, 2}) : Load<uint32_t>({at, 4});
    Rgb rgb{};
    for (size_t channel = 0; channel < kChannels; ++channel) {
      if (masks_[channel] != 0)
        rgb[channel] = uint64_t{packed & masks_[channel]} * 255 / masks_[channel];
    }
    return rgb;
  }

  // `y` counts the stored rows. What lies outside the image is dropped.
  void Put(int64_t x, int64_t y, const Rgb& pixel, uint8_t* rgb) const {
    if (x >= width || y >= height) return;
    std::ranges::copy(pixel, rgb + ((top_down_ ? y : height - 1 - y) * width + x) * kChannels);
  }

  // Pairs of a count and a value. After a count of 0, the value ends the row (0) or the image (1),
  // moves the pen (2), or counts the literal pixels that follow.
  Status DecodeRuns(uint8_t* rgb) const {
    for (int64_t pixel = 0; pixel < width * height; ++pixel)
      std::ranges::copy(palette_[0], rgb + pixel * kChannels);
    int64_t x = 0;
    int64_t y = 0;
    for (Bytes rest = bytes_.subspan(start_); y < height;) {
      const size_t count = Load<uint8_t>(rest);
      const size_t value = Load<uint8_t>(rest, 1);
      const size_t extra = count > 0 || value < 2 ? 0
                           : value == 2           ? 2
                                                  : (value * bits_ + 15) / 16 * 2;
      if (rest.size() < 2 + extra) return EndsEarly("BMP", bytes_);
      if (count > 0) {
        for (size_t i = 0; i < count; ++i) Put(x++, y, PixelAt(&rest[1], i % (8 / bits_)), rgb);
      } else if (value > 2) {
        for (size_t i = 0; i < value; ++i) Put(x++, y, PixelAt(&rest[2], i), rgb);
      } else {
        x = value == 2 ? x + rest[2] : 0;
        y = value == 2 ? y + rest[3] : value == 0 ? y + 1 : height;
      }
      rest = rest.subspan(2 + extra);
    }
    return {};
  }

  Bytes bytes_;
  size_t start_ = 0;
  bool top_down_ = false;
  uint32_t bits_ = 0;
  uint32_t compression_ = kNone;
  std::array<uint32_t, kChannels> masks_{};
  std::array<Rgb, 256> palette_{};
};

}  // namespace

OpenedImage OpenBmp(Bytes bytes) {
  Bmp bmp;
  RETURN_IF_ERROR(bmp.ReadHeader(bytes));
  return WholeImageDecoder(bmp.width, bmp.height, [bmp](uint8_t* rgb) { return bmp.Decode(rgb); });
}

}  // namespace feedbench::pipeline
