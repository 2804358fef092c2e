#include "bench/commands/run/model_sentences.h"

#include "common/units.h"

namespace feedbench::bench::run {
namespace {

// As an option takes it.
std::string TimeOption(double seconds) {
  std::string text = FormatSeconds(seconds);
  std::erase(text, ' ');
  return text;
}

}  // namespace

std::string StretchSentence(const Run& run) {
  if (!run.has_step_stretch()) return "";
  return fmt::format(
      "In the {} run, loading competes with the model and slows its steps, which costs {:.0f}% of "
      "the time.",
      run.name(), 100 * run.step_stretch());
}

std::string AccuracySentence(const Run& run, const Scenario& scenario) {
  const Accuracy& accuracy = run.model().accuracy();
  if (!run.model().has_accuracy()) return "";
  if (!accuracy.has_seconds()) {
    return fmt::format(
        "The {} run ends its {} at an accuracy of {:.1f}% on the held-out samples, short of {:g}%.",
        run.name(), Counted(scenario.runs().epochs(), "epoch"), 100 * accuracy.reached(),
        100 * scenario.trainer().until_accuracy());
  }
  return fmt::format(
      "The {} run reaches an accuracy of {:g}% on the held-out samples in {}, after {}.",
      run.name(), 100 * scenario.trainer().until_accuracy(),
      FormatSeconds(accuracy.seconds().median()),
      Counted(accuracy.evaluations().rbegin()->steps(), "step"));
}

std::string EmulationSentence(const ModelReport& model) {
  if (!model.has_step_seconds()) return "";
  const double mean = model.step_seconds().median();
  return fmt::format(
      "To emulate this step, pass --step {} --step-deviation {}{}.", TimeOption(mean),
      TimeOption(model.step_deviation_seconds()),
      model.step_deviation_seconds() > mean / 3 ? " --step-distribution lognormal" : "");
}

}  // namespace feedbench::bench::run
