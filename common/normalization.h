#pragma once

#include <array>
#include <cstddef>

namespace feedbench {

// The loader and the feed both apply it to a byte as value * scale + shift. The default is
// ImageNet's.
struct Normalization {
  constexpr float Scale(size_t channel) const {
    return static_cast<float>(1 / (255 * deviation[channel]));
  }
  constexpr float Shift(size_t channel) const {
    return static_cast<float>(-mean[channel] / deviation[channel]);
  }

  std::array<double, 3> mean = {0.485, 0.456, 0.406};
  std::array<double, 3> deviation = {0.229, 0.224, 0.225};
};

}  // namespace feedbench
