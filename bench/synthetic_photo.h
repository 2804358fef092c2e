#pragma once

#include <cstdint>
#include <string>

namespace feedbench {

// Raise it whenever a seed would give another image, so that cached sets are made again.
inline constexpr int kSyntheticPhotoVersion = 1;

// A JPEG of fractal clouds and grain. Over many seeds, the sizes, chroma sampling, bytes and decode
// time are those of ImageNet's photographs.
std::string SyntheticPhoto(uint64_t seed);

}  // namespace feedbench
