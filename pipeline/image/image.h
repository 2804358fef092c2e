// Sizes, regions and pixels. Every decoded image is 8-bit RGB.

#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <vector>

namespace feedbench::pipeline {

inline constexpr size_t kChannels = 3;
inline constexpr size_t kMaxImagePixels = 128'000'000;

using Rgb = std::array<uint8_t, kChannels>;

// Vector loads may read this far beyond a decoded image's last pixel.
inline constexpr size_t kSlackBytes = 32;

struct Size {
  size_t pixels() const { return static_cast<size_t>(width) * height; }
  bool operator==(const Size&) const = default;

  int width = 0;
  int height = 0;
};

struct Region {
  int x = 0;
  int y = 0;
  Size size;
};

// Rows that somebody else owns, followed by kSlackBytes.
struct Pixels {
  static Pixels Packed(const uint8_t* data, Size size) {
    return {data, size.width * kChannels, size};
  }

  const uint8_t* Row(size_t y) const { return data + y * stride; }
  Pixels Part(const Region& region) const {
    return {Row(region.y) + region.x * kChannels, stride, region.size};
  }

  // In packed rows.
  void CopyTo(uint8_t* out) const {
    for (int y = 0; y < size.height; ++y) out = std::copy_n(Row(y), size.width * kChannels, out);
  }

  const uint8_t* data = nullptr;
  size_t stride = 0;
  Size size;
};

// Memory that a thread reuses from image to image.
class Scratch {
 public:
  // At least `bytes` and then kSlackBytes, valid until the next call.
  uint8_t* Reserve(size_t bytes) {
    // What one huge image needed is not kept.
    if (bytes_.size() < bytes + kSlackBytes || bytes_.size() > 2 * bytes + (64 << 20)) {
      bytes_ = std::vector<uint8_t>();
      bytes_.resize(bytes + kSlackBytes);
    }
    return bytes_.data();
  }

 private:
  std::vector<uint8_t> bytes_;
};

}  // namespace feedbench::pipeline
