// The operations that change pixels where they are.

#include <algorithm>
#include <array>

#include "pipeline/transform/color.h"
#include "pipeline/transform/operations.h"

namespace feedbench::pipeline {
namespace {

struct Jitter {
  const char* name;
  void (*adjust)(std::span<uint8_t> rgb, double amount);
  double neutral;
  Interval bounds;
};

constexpr std::array<Jitter, 4> kJitters = {{{"brightness", AdjustBrightness, 1, {0, 100}},
                                             {"contrast", AdjustContrast, 1, {0, 100}},
                                             {"saturation", AdjustSaturation, 1, {0, 100}},
                                             {"hue", AdjustHue, 0, {-0.5, 0.5}}}};

}  // namespace

Status AddCutout(const Parameters& given, Transform& transform) {
  ASSIGN_OR_RETURN(const Size size, SizeIn(given));
  transform.operations.emplace_back([size, zero = Zero(transform)](LazyImage& image,
                                                                   Random& random) -> Status {
    ASSIGN_OR_RETURN(const std::span<uint8_t> rgb, image.Edit());
    const Size whole = image.size();
    const Region hole = RandomCrop(
        whole, {std::min(size.width, whole.width), std::min(size.height, whole.height)}, 0, random);
    for (size_t y = hole.y; y < static_cast<size_t>(hole.y) + hole.size.height; ++y) {
      for (int x = hole.x; x < hole.x + hole.size.width; ++x)
        std::ranges::copy(zero, &rgb[(y * whole.width + x) * kChannels]);
    }
    return {};
  });
  return {};
}

Status AddColorJitter(const Parameters& given, Transform& transform) {
  if (transform.normalization) return UsageError("it must come before normalize");
  std::vector<Jitter> jitters;
  for (Jitter jitter : kJitters) {
    ASSIGN_OR_RETURN(const std::vector<double> amount,
                     given.Numbers(jitter.name, 2, jitter.bounds, {0}));
    jitter.bounds = amount.size() == 2
                        ? Interval{amount[0], amount[1]}
                        : Interval{std::max(jitter.neutral - amount[0], jitter.bounds.low),
                                   jitter.neutral + amount[0]};
    if (jitter.bounds.low != jitter.neutral || jitter.bounds.high != jitter.neutral)
      jitters.push_back(jitter);
  }
  if (jitters.empty()) return UsageError("it needs a brightness, contrast, saturation or hue");
  transform.operations.emplace_back([jitters](LazyImage& image, Random& random) -> Status {
    ASSIGN_OR_RETURN(const std::span<uint8_t> rgb, image.Edit());
    std::array<size_t, kJitters.size()> order = {0, 1, 2, 3};
    for (auto left = static_cast<int>(jitters.size()); left > 0; --left) {
      std::swap(order[random.Below(left)], order[left - 1]);
      const Jitter& jitter = jitters[order[left - 1]];
      jitter.adjust(rgb, random.Uniform(jitter.bounds.low, jitter.bounds.high));
    }
    return {};
  });
  return {};
}

Status AddNormalize(const Parameters& given, Transform& transform) {
  if (transform.normalization) return UsageError("it may come only once");
  auto& [mean, deviation] = transform.normalization.emplace();
  ASSIGN_OR_RETURN(const std::vector<double> means,
                   given.Numbers("mean", kChannels, {0, 1}, {mean.begin(), mean.end()}));
  ASSIGN_OR_RETURN(
      const std::vector<double> deviations,
      given.Numbers("std", kChannels, {0.001, 1000}, {deviation.begin(), deviation.end()}));
  for (size_t channel = 0; channel < kChannels; ++channel) {
    mean[channel] = means[channel % means.size()];
    deviation[channel] = deviations[channel % deviations.size()];
  }
  return {};
}

}  // namespace feedbench::pipeline
