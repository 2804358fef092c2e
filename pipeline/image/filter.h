#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

namespace feedbench::pipeline {

// Along one axis: cut out the inputs [begin, begin + length), resize them to `resized`, keep the
// outputs [first, first + count), and perhaps mirror those.
struct Axis {
  int begin = 0;
  int length = 0;
  int resized = 0;
  int first = 0;
  int count = 0;
  bool mirrored = false;
};

// The weights of Pillow's antialiased bilinear resize along one axis, in fixed point:
//
//   output[i] = round(sum over t < taps of weights[i * taps + t] * input[starts[i] + t] / 2^15)
//
// where input[0] is the image's pixel `first_input`. Weights are never negative and an output's sum
// to at most 2^15, so nothing needs clamping. A tap may reach one past the inputs, with weight 0.
struct Filter {
  static constexpr int kBits = 15;
  // The tables are padded with weightless outputs to a multiple of this.
  static constexpr size_t kOutputGroup = 4;

  // Reuses the tables' memory.
  void Build(const Axis& axis);

  int first_input = 0;
  int inputs = 0;
  size_t outputs = 0;
  // Even.
  size_t taps = 0;
  std::vector<int> starts;
  std::vector<int16_t> weights;
};

}  // namespace feedbench::pipeline
