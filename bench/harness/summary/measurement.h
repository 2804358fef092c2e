// Figures that follow from one repeat.

#pragma once

#include <algorithm>
#include <functional>
#include <vector>

#include "protos/trial.pb.h"

namespace feedbench::bench {

using Measurements = std::vector<Measurement>;

// Whether it got far enough past warm-up.
inline bool HasRate(const Measurement& m) { return m.steps() >= 2 && m.samples() > 0; }
inline double RateOf(const Measurement& m) {
  return static_cast<double>(m.samples()) / m.elapsed_seconds();
}
// With the time of the steps alone.
inline double StepRateOf(const Measurement& m) {
  return static_cast<double>(m.samples()) / m.work_seconds();
}
// A step may make up for the overshoot of one before the period.
inline double UtilizationOf(const Measurement& m) {
  return std::min(1.0, m.work_seconds() / m.elapsed_seconds());
}

inline std::vector<Measurement> WithRates(std::vector<Measurement> repeats) {
  std::erase_if(repeats, std::not_fn(HasRate));
  return repeats;
}

}  // namespace feedbench::bench
