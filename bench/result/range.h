// A figure over its repeats, and whether two such figures differ.

#pragma once

#include <algorithm>
#include <cmath>
#include <functional>
#include <string>
#include <vector>

#include "protos/range.pb.h"

namespace feedbench::bench {

// There must be at least one value.
inline double Median(std::vector<double> values) {
  std::ranges::sort(values);
  return (values[(values.size() - 1) / 2] + values[values.size() / 2]) / 2;
}

// Of `figure` for each repeat. There must be at least one.
template <typename Repeat, typename Figure>
Range RangeOf(const std::vector<Repeat>& repeats, const Figure& figure) {
  std::vector<double> values(repeats.size());
  std::ranges::transform(repeats, values.begin(), [&](const Repeat& repeat) {
    return static_cast<double>(std::invoke(figure, repeat));
  });
  Range range;
  range.set_median(Median(values));
  range.set_low(std::ranges::min(values));
  range.set_high(std::ranges::max(values));
  range.mutable_values()->Add(values.begin(), values.end());
  return range;
}

// Of a figure that has one value.
inline Range RangeOf(double value) { return RangeOf(std::vector{value}, std::identity()); }

// Whether the repeats tell two figures apart: the ranges are disjoint, and the medians further
// apart than either range is wide. One repeat tells nothing.
inline bool BeyondNoise(const Range& a, const Range& b) {
  const double widest = std::max(a.high() - a.low(), b.high() - b.low());
  return a.values_size() > 1 && b.values_size() > 1 && (a.high() < b.low() || b.high() < a.low()) &&
         std::abs(a.median() - b.median()) > widest;
}

// Empty if they do, or else a clause to follow the difference.
inline std::string NoiseRemark(const Range& a, const Range& b) {
  if (BeyondNoise(a, b)) return "";
  return std::min(a.values_size(), b.values_size()) < 2
             ? ", but with one repeat that may be noise"
             : ", which is within the noise between repeats";
}

}  // namespace feedbench::bench
