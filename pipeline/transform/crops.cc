#include "pipeline/transform/crops.h"

#include <algorithm>
#include <cmath>

namespace feedbench::pipeline {
namespace {

constexpr int kCropAttempts = 10;
// Far beyond what could ever be made, and small enough to add to.
constexpr int64_t kLongestSide = 1 << 30;

// A value between the two whose logarithm is uniform. The last bit of std::exp and std::log differs
// between libraries and CPUs. That of a square root does not, so this bisects.
double LogUniform(Interval range, Random& random) {
  uint64_t bits = random.Next();
  for (int i = 0; i < 24; ++i, bits >>= 1) {
    ((bits & 1) == 1 ? range.low : range.high) = std::sqrt(range.low * range.high);
  }
  return range.low;
}

// Halves go to the even neighbour, as in Python.
int Round(double x) { return static_cast<int>(std::nearbyint(std::min<double>(x, kLongestSide))); }

int CentreOffset(int length, int crop) {
  return length < crop ? -((crop - length) / 2) : Round((length - crop) / 2.0);
}

int RandomOffset(int length, int crop, int padding, Random& random) {
  padding += std::max(crop - length - 2 * padding, 0);
  return random.Below(length + 2 * padding - crop + 1) - padding;
}

}  // namespace

Size WithShortSide(Size image, int side) {
  const auto scaled = [&](int length) {
    return static_cast<int>(
        std::min(int64_t{side} * length / std::min(image.width, image.height), kLongestSide));
  };
  return {scaled(image.width), scaled(image.height)};
}

Region CentreCrop(Size image, Size crop) {
  return {CentreOffset(image.width, crop.width), CentreOffset(image.height, crop.height), crop};
}

Region RandomCrop(Size image, Size crop, int padding, Random& random) {
  return {RandomOffset(image.width, crop.width, padding, random),
          RandomOffset(image.height, crop.height, padding, random), crop};
}

Region RandomAreaCrop(Size image, Interval scale, Interval ratio, Random& random) {
  for (int attempt = 0; attempt < kCropAttempts; ++attempt) {
    const double area = static_cast<double>(image.pixels()) * random.Uniform(scale.low, scale.high);
    const double aspect = LogUniform(ratio, random);
    const Size crop{Round(std::sqrt(area * aspect)), Round(std::sqrt(area / aspect))};
    if (crop.pixels() > 0 && crop.width <= image.width && crop.height <= image.height) {
      return {random.Below(image.width - crop.width + 1),
              random.Below(image.height - crop.height + 1), crop};
    }
  }
  const Size crop{std::clamp(Round(image.height * ratio.high), 1, image.width),
                  std::clamp(Round(image.width / ratio.low), 1, image.height)};
  return {(image.width - crop.width) / 2, (image.height - crop.height) / 2, crop};
}

}  // namespace feedbench::pipeline
