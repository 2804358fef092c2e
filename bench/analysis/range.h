#pragma once

#include <algorithm>
#include <vector>

#include "protos/result.pb.h"

namespace feedbench {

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

}  // namespace feedbench
