#include "bench/analysis/training.h"

#include <algorithm>
#include <cmath>

#include "bench/analysis/bottleneck.h"
#include "bench/analysis/range.h"
#include "common/text.h"
#include "common/units.h"

namespace feedbench {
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

// As an option takes it.
std::string TimeOption(double seconds) {
  std::string text = FormatSeconds(seconds);
  std::erase(text, ' ');
  return text;
}

std::string StretchSentence(const Run& run) {
  if (!run.has_step_stretch()) return "";
  return fmt::format(
      "In the {} run, the model's steps are longer beside the loader than alone, which costs "
      "{:.0f}% of the time and is charged to loading.",
      run.name(), 100 * run.step_stretch());
}

std::string AccuracySentence(const Run& run, const Scenario& scenario) {
  const Accuracy& accuracy = run.model().accuracy();
  if (!run.model().has_accuracy()) return "";
  if (!accuracy.has_seconds()) {
    return fmt::format("The {} run ends its {} at {:.1f}% on the held-out samples, short of {:g}%.",
                       run.name(), Counted(scenario.epochs(), "epoch"), 100 * accuracy.reached(),
                       100 * scenario.until_accuracy());
  }
  return fmt::format("The {} run reaches {:g}% on the held-out samples in {}, after {}.",
                     run.name(), 100 * scenario.until_accuracy(),
                     FormatSeconds(accuracy.seconds().median()),
                     Counted(accuracy.evaluations().rbegin()->steps(), "step"));
}

// Where loading keeps up by the usual standard, a stricter one can still be missed.
std::string AtFault(const Run& run) {
  std::string name = run.bottleneck();
  if (name == "step" && !run.stages().empty()) {
    const double to_ranks = LostToRanks(run);
    const double other =
        1 - run.accelerator_utilization().median() - run.stalled() - to_ranks - run.step_stretch();
    const Stage& stage = *std::ranges::max_element(run.stages(), {}, &Stage::stall_share);
    const std::vector<std::pair<double, std::string>> losses = {
        {run.stalled() * stage.stall_share(), stage.name()},
        {run.stalled() * run.prefetch_stall_share(), "prefetch"},
        {run.stalled() * run.harness_stall_share() + other,
         run.model().has_accuracy() ? "testing" : "harness"},
        {to_ranks, "ranks"}};
    name = std::ranges::max(losses).second;
  }
  const Stage* stage = FindStage(run, name);
  std::ranges::replace(name, '_', ' ');
  return name == "ranks"     ? "waiting for other ranks"
         : name == "harness" ? "feedbench's own overhead"
         : name == "testing" ? "testing the accuracy"
                             : name + (stage != nullptr && stage->emulated() ? " (emulated)" : "");
}

Status CheckUtilization(const Result& result) {
  const double least = result.scenario().min_utilization();
  std::vector<std::string> misses;
  for (const Run& run : result.runs()) {
    const Range& utilization = run.accelerator_utilization();
    if (!run.has_accelerator_utilization() || utilization.median() >= least) continue;
    misses.push_back(fmt::format(
        "{:.1f}% in the {} run{}, with {} at fault", 100 * utilization.median(), run.name(),
        utilization.high() >= least ? " (some repeats met it)" : "", AtFault(run)));
  }
  if (!misses.empty()) {
    return FallShort(Shortfall::kMissed, fmt::format("utilisation is under {:g}%: {}", 100 * least,
                                                     Join(misses, "; ")));
  }
  if (least == 0 || std::ranges::all_of(result.runs(), &Run::has_accelerator_utilization))
    return {};
  return FallShort(Shortfall::kInconclusive, "a run was too short to tell its utilisation");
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
    *model.mutable_accuracy() = ReportAccuracy(repeats, scenario.until_accuracy());
  const std::vector<Measurement> timed = WithRates(alone.empty() ? repeats : alone);
  if (timed.empty()) return model;
  *model.mutable_step_seconds() = RangeOf(timed, MeanStep);
  model.set_step_deviation_seconds(RangeOf(timed, StepDeviation).median());
  return model;
}

std::vector<std::string> ModelSentences(const Result& result) {
  std::vector<std::string> sentences;
  for (const Run& run : result.runs())
    sentences.insert(sentences.end(),
                     {StretchSentence(run), AccuracySentence(run, result.scenario())});
  const ModelReport& model = result.runs().rbegin()->model();
  if (!model.has_step_seconds()) return sentences;
  const double mean = model.step_seconds().median();
  sentences.push_back(fmt::format(
      "To emulate this step, pass --step {} --step-deviation {}{}.", TimeOption(mean),
      TimeOption(model.step_deviation_seconds()),
      model.step_deviation_seconds() > mean / 3 ? " --step-distribution lognormal" : ""));
  return sentences;
}

Status CheckThresholds(const Result& result) {
  for (const Run& run : result.runs()) {
    if (!run.model().has_accuracy() || run.model().accuracy().has_seconds()) continue;
    return FallShort(Shortfall::kMissed,
                     fmt::format("the {} run ended at an accuracy of {:.1f}%, short of "
                                 "{:g}%\nRaise --epochs, or change --learning-rate.",
                                 run.name(), 100 * run.model().accuracy().reached(),
                                 100 * result.scenario().until_accuracy()));
  }
  return CheckUtilization(result);
}

std::string UtilizationSentence(const Result& result) {
  if (!result.scenario().has_min_utilization()) return "";
  const Status status = CheckUtilization(result);
  if (status.ok())
    return fmt::format("Utilisation meets {:g}%.", 100 * result.scenario().min_utilization());
  return Capitalized(std::string(Message(status))) + ".";
}

}  // namespace feedbench
