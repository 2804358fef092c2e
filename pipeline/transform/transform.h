#pragma once

#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "common/normalization.h"
#include "pipeline/random.h"
#include "pipeline/transform/call.h"
#include "pipeline/transform/lazy_image.h"

namespace feedbench::pipeline {

// The side of the square that `train` and `eval` make.
inline constexpr int kCropSide = 224;

// What is done to each image. Any number of threads may share one.
struct Transform {
  // As --transform takes it. Empty means `train`.
  static StatusOr<Transform> Parse(std::string_view text);

  // What an image of this size becomes.
  Size SizeOf(Size image) const;

  // In its one spelling.
  std::string text;
  std::vector<std::function<Status(LazyImage&, Random&)>> operations;
  // The list with its presets and aliases spelt out, for another loader to follow.
  std::vector<std::pair<std::string, Parameters>> spelt_out;

  // Set if every image comes out the same size. Otherwise, what their short sides are set to in
  // turn.
  std::optional<Size> fixed_size;
  std::vector<int> short_sides;

  // It is applied last, by the loader or the feed, wherever the list has it.
  std::optional<Normalization> normalization;
  // Part of its cost is `cpu_time`.
  bool emulated = false;
};

}  // namespace feedbench::pipeline
