#include "pipeline/image/view.h"

#include <algorithm>
#include <cmath>

#include "pipeline/random.h"

namespace feedbench {
namespace {

constexpr int kEvalShortSide = 256;
constexpr int kCropAttempts = 10;
constexpr double kLeastArea = 0.08;
constexpr double kWidestRatio = 4.0 / 3;
constexpr double kLogWidestRatio = 0.28768207245178085;

// For |x| < 0.3. The last bit of std::exp differs between libraries and CPUs; this does not.
double Exp(double x) {
  double sum = 1;
  for (int term = 12; term > 0; --term) sum = 1 + sum * x / term;
  return sum;
}

// Halves go to the even neighbour, as in Python.
int Round(double x) { return static_cast<int>(std::nearbyint(x)); }

Region RandomCrop(Size image, Random& random) {
  for (int attempt = 0; attempt < kCropAttempts; ++attempt) {
    const double area = static_cast<double>(image.pixels()) * random.Uniform(kLeastArea, 1);
    const double ratio = Exp(random.Uniform(-kLogWidestRatio, kLogWidestRatio));
    const Size crop{Round(std::sqrt(area * ratio)), Round(std::sqrt(area / ratio))};
    if (crop.pixels() > 0 && crop.width <= image.width && crop.height <= image.height) {
      return {random.Below(image.width - crop.width + 1),
              random.Below(image.height - crop.height + 1), crop};
    }
  }
  const Size crop{std::min(image.width, Round(image.height * kWidestRatio)),
                  std::min(image.height, Round(image.width * kWidestRatio))};
  return {(image.width - crop.width) / 2, (image.height - crop.height) / 2, crop};
}

Axis CentreAxis(int length, int short_side) {
  const auto resized = static_cast<int>(int64_t{kEvalShortSide} * length / short_side);
  return {0, length, resized, Round((resized - kCropSide) / 2.0), kCropSide};
}

}  // namespace

View TrainView(Size image, uint64_t seed) {
  Random random(seed);
  const Region crop = RandomCrop(image, random);
  return {{crop.x, crop.size.width, kCropSide, 0, kCropSide, random.Below(2) == 1},
          {crop.y, crop.size.height, kCropSide, 0, kCropSide}};
}

View EvalView(Size image) {
  const int short_side = std::min(image.width, image.height);
  return {CentreAxis(image.width, short_side), CentreAxis(image.height, short_side)};
}

}  // namespace feedbench
