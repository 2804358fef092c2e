#include "bench/commands/compare/interval.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>
#include <optional>

namespace feedbench::bench::compare {
namespace {

// The mean of some logarithms, and the variance of that mean, with its degrees of freedom.
struct Estimate {
  double mean = 0;
  double variance = 0;
  double freedom = 0;
};

Estimate EstimateOf(std::vector<double> values) {
  for (double& value : values) value = std::log(value);
  const auto count = static_cast<double>(values.size());
  Estimate estimate{std::accumulate(values.begin(), values.end(), 0.0) / count, 0, count - 1};
  for (const double value : values)
    estimate.variance += std::pow(value - estimate.mean, 2) / std::max(count - 1, 1.0) / count;
  return estimate;
}

// Student's t at 97.5%, to within 2%.
double StudentsT(double freedom) {
  constexpr std::array kFew = {12.71, 4.30, 3.18, 2.78, 2.57, 2.45};
  if (freedom >= kFew.size()) return 1.96 + 2.4 / freedom + 3 / (freedom * freedom);
  const auto whole = static_cast<size_t>(freedom);
  return kFew[whole - 1] *
         std::pow(kFew[whole] / kFew[whole - 1], freedom - static_cast<double>(whole));
}

// Welch's, from the repeats.
std::optional<double> MarginWithin(const Estimate& a, const Estimate& b) {
  if (a.freedom == 0 || b.freedom == 0) return std::nullopt;
  const double variance = a.variance + b.variance;
  if (variance == 0) return 0;
  const double freedom =
      variance * variance /
      (a.variance * a.variance / a.freedom + b.variance * b.variance / b.freedom);
  return StudentsT(std::max(freedom, 1.0)) * std::sqrt(variance);
}

}  // namespace

// Several baselines show how whole results differ, and the candidate is one more of those.
void SetInterval(const std::vector<std::vector<double>>& baselines,
                 const std::vector<double>& candidate, Diff::Change& change) {
  std::vector<double> nights;
  std::vector<double> repeats;
  for (const std::vector<double>& values : baselines) {
    nights.push_back(std::exp(EstimateOf(values).mean));
    repeats.insert(repeats.end(), values.begin(), values.end());
  }
  const Estimate before = EstimateOf(nights);
  const Estimate after = EstimateOf(candidate);
  std::optional<double> margin = MarginWithin(EstimateOf(repeats), after);
  if (before.freedom > 0) {
    margin = std::max(margin.value_or(0), StudentsT(before.freedom) *
                                              std::sqrt(before.variance * (before.freedom + 2)));
  }
  change.set_before(std::exp(before.mean));
  change.set_after(std::exp(after.mean));
  change.set_change(std::expm1(after.mean - before.mean));
  if (!margin) return;
  change.set_low(std::expm1(after.mean - before.mean - *margin));
  change.set_high(std::expm1(after.mean - before.mean + *margin));
}

}  // namespace feedbench::bench::compare
