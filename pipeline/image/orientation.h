#pragma once

#include <memory>

#include "pipeline/image/box.h"
#include "pipeline/image/decoder.h"

namespace feedbench::pipeline {

// One of the eight ways to turn stored pixels upright: mirror them, and then perhaps swap the axes.
class Orientation {
 public:
  // By its number in EXIF. Any but 1 to 8 means none.
  explicit Orientation(int number);

  // From the EXIF in a JPEG, PNG or WebP file. None if that is absent or damaged.
  static Orientation Of(Bytes file);

  std::unique_ptr<ImageDecoder> Turn(std::unique_ptr<ImageDecoder> stored) const;
  Box Turn(Box box, Size stored) const;

  bool mirror_x;
  bool mirror_y;
  bool swap;
};

}  // namespace feedbench::pipeline
