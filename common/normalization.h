// ImageNet's normalisation, which the loader and the feed both apply as value * scale + shift.

#pragma once

#include <array>
#include <cstddef>

namespace feedbench {

inline constexpr std::array<double, 3> kChannelMean = {0.485, 0.456, 0.406};
inline constexpr std::array<double, 3> kChannelDeviation = {0.229, 0.224, 0.225};

constexpr float ChannelScale(size_t channel) {
  return static_cast<float>(1 / (255 * kChannelDeviation[channel]));
}

constexpr float ChannelShift(size_t channel) {
  return static_cast<float>(-kChannelMean[channel] / kChannelDeviation[channel]);
}

}  // namespace feedbench
