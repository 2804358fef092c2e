// The operations that move pixels: resizing, cropping and flipping.

#include "pipeline/transform/crops.h"
#include "pipeline/transform/operations.h"

namespace feedbench::pipeline {
namespace {

StatusOr<Interval> IntervalIn(const Parameters& given, const std::string& name, Interval bounds,
                              Interval otherwise) {
  ASSIGN_OR_RETURN(const std::vector<double> ends,
                   given.Numbers(name, 2, bounds, {otherwise.low, otherwise.high}));
  if (ends.front() > ends.back()) return UsageError("{}: its lower end comes first", name);
  return Interval{ends.front(), ends.back()};
}

}  // namespace

Status AddResize(const Parameters& given, Transform& transform) {
  ASSIGN_OR_RETURN(const std::vector<int> sides, given.Integers("size", 2, kSides));
  const auto resized = [sides](Size image) {
    return sides.size() == 2 ? Size{sides[1], sides[0]} : WithShortSide(image, sides[0]);
  };
  if (transform.fixed_size || sides.size() == 2) {
    transform.fixed_size = resized(transform.fixed_size.value_or(Size()));
  } else {
    transform.short_sides.push_back(sides[0]);
  }
  transform.operations.emplace_back(
      [resized](LazyImage& image, Random&) { return image.Resize(resized(image.size())); });
  return {};
}

Status AddCentreCrop(const Parameters& given, Transform& transform) {
  ASSIGN_OR_RETURN(const Size size, SizeIn(given));
  transform.fixed_size = size;
  transform.operations.emplace_back([size, zero = Zero(transform)](LazyImage& image, Random&) {
    return image.Crop(CentreCrop(image.size(), size), zero);
  });
  return {};
}

Status AddRandomCrop(const Parameters& given, Transform& transform) {
  ASSIGN_OR_RETURN(const Size size, SizeIn(given));
  ASSIGN_OR_RETURN(const std::vector<int> padding,
                   given.Integers("padding", 1, {0, kSides.high}, {0}));
  transform.fixed_size = size;
  transform.operations.emplace_back(
      [size, padding, zero = Zero(transform)](LazyImage& image, Random& random) {
        return image.Crop(RandomCrop(image.size(), size, padding[0], random), zero);
      });
  return {};
}

Status AddRandomResizedCrop(const Parameters& given, Transform& transform) {
  ASSIGN_OR_RETURN(const Size size, SizeIn(given));
  ASSIGN_OR_RETURN(const Interval scale, IntervalIn(given, "scale", {0, 1}, kUsualScale));
  ASSIGN_OR_RETURN(const Interval ratio, IntervalIn(given, "ratio", {0.001, 1000}, kUsualRatio));
  transform.fixed_size = size;
  transform.operations.emplace_back([size, scale, ratio](LazyImage& image, Random& random) {
    RETURN_IF_ERROR(image.Crop(RandomAreaCrop(image.size(), scale, ratio, random), {}));
    return image.Resize(size);
  });
  return {};
}

Status AddFlip(const Parameters& given, Transform& transform) {
  ASSIGN_OR_RETURN(const std::vector<double> chance, given.Numbers("p", 1, {0, 1}, {0.5}));
  transform.operations.emplace_back([p = chance[0]](LazyImage& image, Random& random) {
    if (random.Uniform(0, 1) < p) image.Mirror();
    return Status();
  });
  return {};
}

}  // namespace feedbench::pipeline
