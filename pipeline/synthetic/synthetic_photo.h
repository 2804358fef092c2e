#pragma once

#include <cstdint>
#include <string>

#include "pipeline/image/image.h"

namespace feedbench::pipeline {

// Raise it whenever a seed would give another image, so that cached sets are made again.
inline constexpr int kSyntheticPhotoVersion = 1;

// Over many seeds, ImageNet's mix.
Size UsualPhotoSize(uint64_t seed);

// A JPEG of fractal clouds and grain. Over many seeds, the chroma sampling, and the bytes and
// decode time for each pixel, are those of ImageNet's photographs.
std::string SyntheticPhoto(uint64_t seed, Size size);

}  // namespace feedbench::pipeline
