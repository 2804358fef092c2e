#pragma once

#include <cstdint>
#include <memory>
#include <span>

#include "common/status.h"
#include "pipeline/image/image.h"

namespace feedbench {

inline constexpr size_t kMaxImagePixels = 128'000'000;

// One image whose header has been read.
class ImageDecoder {
 public:
  virtual ~ImageDecoder() = default;

  virtual Size size() const = 0;

  // The pixels that Pillow's convert("RGB") has in `region`, held in `scratch`. A damaged file
  // fails whatever the region. Call it at most once.
  virtual StatusOr<Pixels> Decode(Region region, Scratch& scratch) = 0;
};

// The bytes choose the format, and must outlive the decoder. Refuses an image over kMaxImagePixels.
StatusOr<std::unique_ptr<ImageDecoder>> OpenImage(std::span<const uint8_t> bytes);

}  // namespace feedbench
