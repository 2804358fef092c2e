// The geometry of the transforms, which equals torchvision's.

#pragma once

#include <cstdint>

#include "pipeline/image/image.h"

namespace feedbench {

// The side of the square that `train` and `eval` make.
inline constexpr int kCropSide = 224;

// Along one axis: cut out the inputs [begin, begin + length), resize them to `resized`, keep the
// outputs [first, first + count), and perhaps mirror those.
struct Axis {
  int begin = 0;
  int length = 0;
  int resized = 0;
  int first = 0;
  int count = 0;
  bool mirrored = false;
};

struct View {
  Axis x;
  Axis y;
};

// RandomResizedCrop(224), then RandomHorizontalFlip().
View TrainView(Size image, uint64_t seed);

// Resize(256), then CenterCrop(224).
View EvalView(Size image);

}  // namespace feedbench
