// torchvision's adjustments of a Pillow image, in place on packed RGB.

#pragma once

#include <cstdint>
#include <span>

namespace feedbench::pipeline {

// A factor of 1 changes nothing, and 0 gives black, the mean grey, or each pixel's grey.
void AdjustBrightness(std::span<uint8_t> rgb, double factor);
void AdjustContrast(std::span<uint8_t> rgb, double factor);
void AdjustSaturation(std::span<uint8_t> rgb, double factor);

// By a share of a full turn.
void AdjustHue(std::span<uint8_t> rgb, double turn);

}  // namespace feedbench::pipeline
