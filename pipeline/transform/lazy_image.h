#pragma once

#include <array>
#include <span>

#include "pipeline/image/box.h"
#include "pipeline/image/decoder.h"
#include "pipeline/image/filter.h"

namespace feedbench::pipeline {

// Holds what a transform makes to the limit on images.
Status CheckTransformedSize(Size size);

// An image that is being transformed, and its boxes. Crops, mirrorings and one resize are only
// noted, and then done in one pass over just the pixels that they need, which are all that is
// decoded. One thread uses one, image after image, for the memory it keeps.
class LazyImage {
 public:
  // Both must live until Settle has been called. The boxes follow the pixels.
  void Start(ImageDecoder& image, std::span<Box>& boxes);

  Size size() const { return {x_.count, y_.count}; }

  // What lies outside the image becomes `fill`. Boxes are clipped, and dropped if nothing is left.
  Status Crop(const Region& region, Rgb fill);
  Status Resize(Size size);
  void Mirror();

  // The pixels in packed rows, to be changed in place.
  StatusOr<std::span<uint8_t>> Edit();

  // The pixels. If they have to be computed, and `out` is not null, they are packed there.
  StatusOr<Pixels> Settle(uint8_t* out);

 private:
  bool Scaled() const { return x_.length != x_.resized || y_.length != y_.resized; }
  StatusOr<Pixels> Source(const Region& region);
  // Memory that the current pixels are not in.
  StatusOr<uint8_t*> Spare(Size size);
  void Become(const Pixels& pixels);
  void Restart(Size size);

  // Null once it has been decoded, and then `pixels_` is the source.
  ImageDecoder* image_ = nullptr;
  Pixels pixels_;
  // Set while those are in a canvas, and nothing is noted.
  std::span<uint8_t> editable_;
  std::span<Box>* boxes_ = nullptr;
  Axis x_;
  Axis y_;

  Filter x_filter_;
  Filter y_filter_;
  Scratch decoded_;
  Scratch narrow_;
  std::array<Scratch, 2> canvases_;
  size_t canvas_ = 0;
};

}  // namespace feedbench::pipeline
