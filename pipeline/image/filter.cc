#include "pipeline/image/filter.h"

#include <algorithm>
#include <cmath>

namespace feedbench::pipeline {
namespace {

// The triangle of weights over one output's inputs [begin, end).
struct Triangle {
  double Weight(int input) const { return std::max(0.0, radius - std::abs(input + 0.5 - centre)); }

  double centre;
  double radius;
  int begin;
  int end;
};

Triangle TriangleOf(const Axis& axis, int output) {
  const double scale = static_cast<double>(axis.length) / axis.resized;
  const double radius = std::max(scale, 1.0);
  const double centre = (axis.first + output + 0.5) * scale;
  // The pixels whose centres, at half-integers, lie under the triangle.
  const double low = centre - radius + 0.5;
  const double high = centre + radius + 0.5;
  return {centre, radius, std::max(static_cast<int>(low), 0),
          std::min(static_cast<int>(high), axis.length)};
}

// Rounds the running sum and not each weight, so that the errors do not add up.
void Quantize(const Triangle& triangle, int16_t* weights) {
  double total = 0;
  for (int input = triangle.begin; input < triangle.end; ++input) total += triangle.Weight(input);
  const double unit = (1 << Filter::kBits) / total;
  double running = 0;
  int given = 0;
  for (int input = triangle.begin; input < triangle.end; ++input) {
    running += triangle.Weight(input);
    const int due = (static_cast<int>(2 * running * unit) + 1) / 2;
    // A lone weight of 2^15 does not fit, and one less gives the same output.
    *weights++ = static_cast<int16_t>(std::min(due - given, INT16_MAX));
    given = due;
  }
}

}  // namespace

void Filter::Build(const Axis& axis) {
  const int origin = TriangleOf(axis, 0).begin;
  first_input = axis.begin + origin;
  inputs = TriangleOf(axis, axis.count - 1).end - origin;
  outputs = axis.count;
  int widest = 0;
  for (int output = 0; output < axis.count; ++output) {
    const Triangle triangle = TriangleOf(axis, output);
    widest = std::max(widest, triangle.end - triangle.begin);
  }
  const int even_taps = widest + widest % 2;
  taps = even_taps;

  starts.assign((outputs + kOutputGroup - 1) / kOutputGroup * kOutputGroup, 0);
  weights.assign(starts.size() * taps, 0);
  for (int output = 0; output < axis.count; ++output) {
    const Triangle triangle = TriangleOf(axis, output);
    const size_t slot = axis.mirrored ? axis.count - 1 - output : output;
    const int begin = triangle.begin - origin;
    starts[slot] = std::min(begin, std::max(inputs - even_taps, 0));
    Quantize(triangle, &weights[slot * taps + begin - starts[slot]]);
  }
}

}  // namespace feedbench::pipeline
