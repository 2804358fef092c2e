// Pixels that shards store without a file format.

#include <algorithm>
#include <array>

#include "common/text.h"
#include "pipeline/image/codecs.h"

namespace feedbench::pipeline {
namespace {

constexpr int kCifarSide = 32;
constexpr size_t kCifarPlane = size_t{kCifarSide} * kCifarSide;

struct Mode {
  std::string_view name;
  size_t bytes;
  bool grey;
};

constexpr std::array<Mode, 6> kModes = {{{"RGB", 3, false},
                                         {"RGBA", 4, false},
                                         {"RGBX", 4, false},
                                         {"CMYK", 4, false},
                                         {"L", 1, true},
                                         {"LA", 2, true}}};

void Convert(const Mode& mode, Bytes pixels, uint8_t* rgb) {
  const bool inks = mode.name == "CMYK";
  for (size_t at = 0; at < pixels.size(); at += mode.bytes) {
    for (size_t channel = 0; channel < kChannels; ++channel) {
      const uint8_t value = pixels[at + (mode.grey ? 0 : channel)];
      *rgb++ = inks ? InkToLight(value, 255 - pixels[at + 3]) : value;
    }
  }
}

}  // namespace

OpenedImage OpenCifarPlanes(Bytes bytes) {
  if (bytes.size() < kChannels * kCifarPlane) return EndsEarly("a CIFAR image", bytes);
  return WholeImageDecoder(kCifarSide, kCifarSide, [bytes](uint8_t* __restrict rgb) {
    for (size_t pixel = 0; pixel < kCifarPlane; ++pixel) {
      for (size_t channel = 0; channel < kChannels; ++channel)
        *rgb++ = bytes[channel * kCifarPlane + pixel];
    }
    return Status();
  });
}

OpenedImage OpenPillowPixels(Bytes bytes) {
  constexpr size_t kHeadBytes = 3 * sizeof(uint32_t);
  const uint64_t width = Load<uint32_t>(bytes);
  const uint64_t height = Load<uint32_t>(bytes, 4);
  const size_t start = kHeadBytes + Load<uint32_t>(bytes, 8);
  if (bytes.size() < start) return EndsEarly("a pil image", bytes);
  const std::string_view name = AsText(bytes.first(start).subspan(kHeadBytes));
  const auto* mode = std::ranges::find(kModes, name, &Mode::name);
  if (mode == kModes.end()) {
    return Error(StatusCode::kDataLoss, "pil images of mode {} are not supported",
                 Printable(name.substr(0, 8)));
  }
  if (width * height > (bytes.size() - start) / mode->bytes) return EndsEarly("a pil image", bytes);
  return WholeImageDecoder(
      static_cast<int64_t>(width), static_cast<int64_t>(height),
      [mode, pixels = bytes.subspan(start, width * height * mode->bytes)](uint8_t* rgb) {
        Convert(*mode, pixels, rgb);
        return Status();
      });
}

}  // namespace feedbench::pipeline
