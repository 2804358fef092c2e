// Sizes, regions and pixels. Every decoded image is 8-bit RGB.

#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

namespace feedbench {

inline constexpr size_t kChannels = 3;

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
  const uint8_t* Row(size_t y) const { return data + y * stride; }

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

}  // namespace feedbench
