#include "pipeline/transform/transform.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <ctime>

#include "common/clock.h"
#include "common/text.h"
#include "pipeline/transform/call.h"
#include "pipeline/transform/color.h"
#include "pipeline/transform/crops.h"

namespace feedbench {
namespace {

constexpr size_t kMaxCalls = 32;
constexpr Interval kSides = {1, 8192};
constexpr double kMaxCpuSeconds = 10;

// What is 0 at this point of the list: black, or once normalised, the mean.
Rgb Zero(const Transform& transform) {
  Rgb rgb{};
  for (size_t channel = 0; transform.normalization && channel < kChannels; ++channel) {
    rgb[channel] = static_cast<uint8_t>(std::lround(255 * transform.normalization->mean[channel]));
  }
  return rgb;
}

// One side, or [height, width] as in torchvision.
StatusOr<Size> SizeIn(const Parameters& given) {
  ASSIGN_OR_RETURN(const std::vector<int> sides, given.Integers("size", 2, kSides));
  return Size{sides.back(), sides.front()};
}

StatusOr<Interval> IntervalIn(const Parameters& given, const std::string& name, Interval bounds,
                              Interval otherwise) {
  ASSIGN_OR_RETURN(const std::vector<double> ends,
                   given.Numbers(name, 2, bounds, {otherwise.low, otherwise.high}));
  if (ends.front() > ends.back()) return UsageError("{}: its lower end comes first", name);
  return Interval{ends.front(), ends.back()};
}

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
      [resized](Workpiece& image, Random&) { return image.Resize(resized(image.size())); });
  return {};
}

Status AddCentreCrop(const Parameters& given, Transform& transform) {
  ASSIGN_OR_RETURN(const Size size, SizeIn(given));
  transform.fixed_size = size;
  transform.operations.emplace_back([size, zero = Zero(transform)](Workpiece& image, Random&) {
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
      [size, padding, zero = Zero(transform)](Workpiece& image, Random& random) {
        return image.Crop(RandomCrop(image.size(), size, padding[0], random), zero);
      });
  return {};
}

Status AddRandomResizedCrop(const Parameters& given, Transform& transform) {
  ASSIGN_OR_RETURN(const Size size, SizeIn(given));
  ASSIGN_OR_RETURN(const Interval scale, IntervalIn(given, "scale", {0, 1}, kUsualScale));
  ASSIGN_OR_RETURN(const Interval ratio, IntervalIn(given, "ratio", {0.001, 1000}, kUsualRatio));
  transform.fixed_size = size;
  transform.operations.emplace_back([size, scale, ratio](Workpiece& image, Random& random) {
    RETURN_IF_ERROR(image.Crop(RandomAreaCrop(image.size(), scale, ratio, random), {}));
    return image.Resize(size);
  });
  return {};
}

Status AddFlip(const Parameters& given, Transform& transform) {
  ASSIGN_OR_RETURN(const std::vector<double> chance, given.Numbers("p", 1, {0, 1}, {0.5}));
  transform.operations.emplace_back([p = chance[0]](Workpiece& image, Random& random) {
    if (random.Uniform(0, 1) < p) image.Mirror();
    return Status();
  });
  return {};
}

Status AddCutout(const Parameters& given, Transform& transform) {
  ASSIGN_OR_RETURN(const Size size, SizeIn(given));
  transform.operations.emplace_back([size, zero = Zero(transform)](Workpiece& image,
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
  transform.operations.emplace_back([jitters](Workpiece& image, Random& random) -> Status {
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

Duration ThreadCpuTime() {
  timespec time{};
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
  return std::chrono::seconds(time.tv_sec) + Duration(time.tv_nsec);
}

Status AddCpuTime(const Parameters& given, Transform& transform) {
  ASSIGN_OR_RETURN(const double seconds, given.Seconds("time"));
  if (seconds > kMaxCpuSeconds) return UsageError("it may be at most {} s", kMaxCpuSeconds);
  transform.emulated = true;
  transform.operations.emplace_back([time = FromSeconds(seconds)](Workpiece&, Random&) {
    // By the thread's own clock, so that time spent descheduled does not count as work.
    for (const Duration end = ThreadCpuTime() + time; ThreadCpuTime() < end;) continue;
    return Status();
  });
  return {};
}

struct Operation {
  std::string_view name;
  // Separated by spaces.
  std::string_view parameters;
  Status (*add)(const Parameters& given, Transform& transform);
};

constexpr std::array<Operation, 9> kOperations = {{
    {"resize", "size", AddResize},
    {"center_crop", "size", AddCentreCrop},
    {"random_crop", "size padding", AddRandomCrop},
    {"random_resized_crop", "size scale ratio", AddRandomResizedCrop},
    {"flip", "p", AddFlip},
    {"cutout", "size", AddCutout},
    {"color_jitter", "brightness contrast saturation hue", AddColorJitter},
    {"normalize", "mean std", AddNormalize},
    {"cpu_time", "time", AddCpuTime},
}};

constexpr std::array<std::pair<std::string_view, std::string_view>, 3> kPresets = {{
    {"train", "random_resized_crop(224), flip"},
    {"eval", "resize(256), center_crop(224)"},
    {"none", ""},
}};

// British spellings, and torchvision's names.
constexpr std::array<std::pair<std::string_view, std::string_view>, 9> kAliases = {{
    {"centre_crop", "center_crop"},
    {"colour_jitter", "color_jitter"},
    {"normalise", "normalize"},
    {"centercrop", "center_crop"},
    {"colorjitter", "color_jitter"},
    {"randomcrop", "random_crop"},
    {"randomresizedcrop", "random_resized_crop"},
    {"randomhorizontalflip", "flip"},
    {"random_horizontal_flip", "flip"},
}};

Status Add(Call& call, Transform& transform) {
  for (const auto& [alias, name] : kAliases) {
    if (call.name == alias) call.name = name;
  }
  std::vector<std::string> known;
  for (const auto& [name, list] : kPresets) {
    if (known.emplace_back(name) != call.name) continue;
    RETURN_IF_ERROR(Annotate(Parameters::Bind(call, {}).status(), call.name));
    ASSIGN_OR_RETURN(std::vector<Call> parts, ParseCalls(list));
    for (Call& part : parts) RETURN_IF_ERROR(Add(part, transform));
    return {};
  }
  for (const Operation& operation : kOperations) {
    if (known.emplace_back(operation.name) != call.name) continue;
    const std::vector<std::string_view> names = Split(operation.parameters, ' ');
    const StatusOr<Parameters> given = Parameters::Bind(call, {names.begin(), names.end()});
    if (given.ok()) transform.spelt_out.emplace_back(call.name, *given);
    return Annotate(given.ok() ? operation.add(*given, transform) : given.status(), call.name);
  }
  return Unknown("value", call.name, known);
}

}  // namespace

StatusOr<Transform> Transform::Parse(std::string_view text) {
  ASSIGN_OR_RETURN(std::vector<Call> calls, ParseCalls(text.empty() ? "train" : text));
  if (calls.empty()) calls.push_back({"none"});
  if (calls.size() > kMaxCalls) return UsageError("it has over {} operations", kMaxCalls);
  Transform transform;
  for (Call& call : calls) RETURN_IF_ERROR(Add(call, transform));
  if (transform.fixed_size && transform.fixed_size->pixels() > kMaxImagePixels) {
    return UsageError("it makes images of over 128 megapixels");
  }
  transform.text = FormatCalls(calls);
  return transform;
}

Size Transform::SizeOf(Size image) const {
  for (const int side : short_sides) image = WithShortSide(image, side);
  return fixed_size.value_or(image);
}

}  // namespace feedbench
