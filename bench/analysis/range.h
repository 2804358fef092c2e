// Figures that follow from a run or a repeat, and their range over repeats.

#pragma once

#include <algorithm>
#include <functional>
#include <vector>

#include "protos/result.pb.h"
#include "protos/trial.pb.h"

namespace feedbench {

inline double SampleRate(const Run& run) { return run.samples_per_second().median(); }
inline double ByteRate(const Run& run) { return run.bytes_per_second().median(); }

// Of trainer and servers together, for a sample.
inline double CpuSeconds(const Run& run) {
  return run.trainer().cpu_seconds_per_sample().median() +
         run.server().cpu_seconds_per_sample().median();
}

// Of trainer and servers together.
inline double PeakBytes(const Run& run) {
  return run.trainer().peak_resident_bytes() + run.server().peak_resident_bytes();
}

// The cores that `side`, the run's trainer or its servers, kept busy.
inline double BusyCores(const Run& run, const Process& side) {
  return side.cpu_seconds_per_sample().median() * SampleRate(run);
}

// Of whichever side decodes.
inline uint32_t DecodeThreads(const Run& run) {
  return std::max(run.trainer().workers(), run.server().workers());
}

// The share of the time that went to keeping ranks in step.
inline double LostToRanks(const Run& run) {
  return run.job().lost_to_slowest().median() + run.job().lost_to_communication().median();
}

// Whether it got far enough past warm-up.
inline bool HasRate(const Measurement& m) { return m.steps() >= 2 && m.samples() > 0; }
inline double RateOf(const Measurement& m) {
  return static_cast<double>(m.samples()) / m.elapsed_seconds();
}
// With the time of the steps alone.
inline double StepRateOf(const Measurement& m) {
  return static_cast<double>(m.samples()) / m.work_seconds();
}
// A step may make up for the overshoot of one before the window.
inline double UtilizationOf(const Measurement& m) {
  return std::min(1.0, m.work_seconds() / m.elapsed_seconds());
}

inline std::vector<Measurement> WithRates(std::vector<Measurement> repeats) {
  std::erase_if(repeats, std::not_fn(HasRate));
  return repeats;
}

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
