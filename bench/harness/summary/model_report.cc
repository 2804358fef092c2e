#include "bench/harness/summary/model_report.h"

#include <algorithm>
#include <cmath>

#include "bench/harness/summary/measurement.h"
#include "bench/result/range.h"

namespace feedbench::bench {
namespace {

Accuracy ReportAccuracy(const std::vector<Measurement>& repeats, double target) {
  const auto last = [](const Measurement& m) {
    return *m.model().accuracy().evaluations().rbegin();
  };
  Accuracy accuracy = repeats.front().model().accuracy();
  accuracy.set_reached(
      RangeOf(repeats, [&](const Measurement& m) { return last(m).accuracy(); }).low());
  if (accuracy.reached() >= target) {
    *accuracy.mutable_seconds() =
        RangeOf(repeats, [&](const Measurement& m) { return last(m).ended_seconds(); });
  }
  return accuracy;
}

double MeanStep(const Measurement& m) { return m.work_seconds() / static_cast<double>(m.steps()); }

double StepDeviation(const Measurement& m) {
  return std::sqrt(
      std::max(m.work_squares() / static_cast<double>(m.steps()) - MeanStep(m) * MeanStep(m), 0.0));
}

}  // namespace

std::optional<ModelReport> ReportModel(const std::vector<Measurement>& repeats,
                                       const std::vector<Measurement>& alone,
                                       const Scenario& scenario) {
  if (!repeats.front().has_model()) return std::nullopt;
  ModelReport model = repeats.front().model();
  model.set_diverged(
      std::ranges::any_of(repeats, [](const Measurement& m) { return m.model().diverged(); }));
  if (model.has_accuracy())
    *model.mutable_accuracy() = ReportAccuracy(repeats, scenario.trainer().until_accuracy());
  const std::vector<Measurement> timed = WithRates(alone.empty() ? repeats : alone);
  if (timed.empty()) return model;
  *model.mutable_step_seconds() = RangeOf(timed, MeanStep);
  model.set_step_deviation_seconds(RangeOf(timed, StepDeviation).median());
  return model;
}

}  // namespace feedbench::bench
