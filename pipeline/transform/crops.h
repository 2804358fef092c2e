// The geometry of the transforms, which equals torchvision's.

#pragma once

#include "pipeline/image/image.h"
#include "pipeline/random.h"

namespace feedbench::pipeline {

struct Interval {
  double low = 0;
  double high = 0;
};

// RandomResizedCrop's defaults.
inline constexpr Interval kUsualScale = {0.08, 1};
inline constexpr Interval kUsualRatio = {3.0 / 4, 4.0 / 3};

// The long side is rounded down.
Size WithShortSide(Size image, int side);

// These two reach outside an image that is smaller than the crop.
Region CentreCrop(Size image, Size crop);
Region RandomCrop(Size image, Size crop, int padding, Random& random);

// What RandomResizedCrop cuts out: a share of the area, with a ratio of width to height.
Region RandomAreaCrop(Size image, Interval scale, Interval ratio, Random& random);

}  // namespace feedbench::pipeline
