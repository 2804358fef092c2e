// The functions that add an operation to a transform, and what they share.

#pragma once

#include <cmath>

#include "pipeline/transform/transform.h"

namespace feedbench::pipeline {

// Each checks its arguments, and appends its work to the transform's operations.
#define FEEDBENCH_OPERATION(name, parameters, add) \
  Status add(const Parameters& given, Transform& transform);
#include "pipeline/transform/operations.inc"
#undef FEEDBENCH_OPERATION

inline constexpr Interval kSides = {1, 8192};

// What is 0 at this point of the list: black, or once normalised, the mean.
inline Rgb Zero(const Transform& transform) {
  Rgb rgb{};
  for (size_t channel = 0; transform.normalization && channel < kChannels; ++channel) {
    rgb[channel] = static_cast<uint8_t>(std::lround(255 * transform.normalization->mean[channel]));
  }
  return rgb;
}

// One side, or [height, width] as in torchvision.
inline StatusOr<Size> SizeIn(const Parameters& given) {
  ASSIGN_OR_RETURN(const std::vector<int> sides, given.Integers("size", 2, kSides));
  return Size{sides.back(), sides.front()};
}

}  // namespace feedbench::pipeline
