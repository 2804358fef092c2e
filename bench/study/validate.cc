#include <algorithm>
#include <cmath>

#include "bench/analysis/bottleneck.h"
#include "bench/analysis/range.h"
#include "bench/experiment/experiment.h"
#include "bench/plan/forecast.h"
#include "bench/plan/plan.h"
#include "bench/study/runner.h"
#include "bench/study/studies.h"
#include "bench/sweep.h"
#include "common/interrupt.h"
#include "common/link/settings.h"
#include "common/text.h"
#include "common/units.h"

namespace feedbench {
namespace {

constexpr double kMostMedianError = 0.07;
constexpr double kMostError = 0.2;
// A bottleneck has to be right if the next stage's ceiling is this much higher.
constexpr double kClearLead = 0.2;

// Each has its mode first. The emulated limits are shares of the calibration's rate, so that on any
// machine each stage is the limit of some.
std::vector<std::string> Configurations(const Calibration& known, double rate) {
  const auto step = [&](double share) {
    return fmt::format("step={:.3g}ms", 1e3 * known.scenario.batch_size() / (share * rate));
  };
  const auto carrying = [&](double share, std::string_view payload = "uint8") {
    return fmt::format("{:.0f}MB/s", std::ceil(share * rate * PayloadBytes(known, payload) / 1e6));
  };
  const auto throttle = [&](double share) {
    return fmt::format("throttle.storage={:.0f}", share * rate);
  };

  return {"local workers=1",
          "remote workers=1",
          "local payload=float32",
          "remote payload=float32",
          "remote payload=encoded",
          "local ranks=2",
          known.scenario.server().empty() ? "remote server_count=2" : "remote ranks=2",
          fmt::format("remote link.rtt=17ms batch_size={}", 2 * known.scenario.batch_size()),
          "remote link.rate=" + carrying(0.25),
          "remote link.rtt=30ms link.rate=" + carrying(0.5),
          "remote payload=float32 link.rate=" + carrying(0.3, "float32"),
          "remote payload=encoded link.rate=" + carrying(0.4, "encoded"),
          "remote ranks=2 link.rate=" + carrying(0.4),
          fmt::format("remote connections=1 link.rtt={:.0f}ms",
                      1e3 * kUsualWindowBytes / (0.35 * rate * known.decoded_bytes)),
          "local " + step(0.5),
          fmt::format("remote {} link.rate={}", step(0.3), carrying(0.6)),
          "local ranks=2 " + step(0.25),
          fmt::format("local ranks=2 {} step_deviation={:.3g}ms", step(0.3),
                      400 * known.scenario.batch_size() / (0.3 * rate)),
          "local copy_rate=" + carrying(0.4),
          "remote payload=float32 copy_rate=" + carrying(0.3, "float32"),
          fmt::format("local feed=synchronous {} copy_rate={}", step(0.8), carrying(0.8)),
          "local " + throttle(0.3),
          fmt::format("remote {} {}", throttle(0.4), step(0.7)),
          "remote prefetch=2 link.rtt=200ms link.window=64MiB"};
}

struct Check {
  Scenario scenario;
  Run predicted;
  std::vector<Result> repeats;
  // Of the calibration's settings, each just before a repeat, if the cores are the limit.
  std::vector<double> references;
};

StatusOr<Check> Foretell(const Calibration& known, const std::string& configuration) {
  const std::vector<std::string_view> words = Split(configuration, ' ');
  const std::string mode(words.front());
  std::vector<std::string> settings(words.begin() + 1, words.end());
  std::vector<Assignment> options = AsAssignments(settings);
  options.push_back({"mode", {mode}});
  ASSIGN_OR_RETURN(Scenario scenario, Amend(known, options));
  scenario.set_isolate(false);
  Check check{scenario, PredictedRun(known, scenario, mode, Predict(known, scenario, mode))};
  check.predicted.set_name(configuration);
  check.predicted.mutable_settings()->Add(settings.begin(), settings.end());
  return check;
}

Status Repeat(const Result& calibration, Runner& runner, Check& check) {
  if (check.predicted.prediction().ceilings(0).of_cores()) {
    ASSIGN_OR_RETURN(
        const Scenario same,
        WithSettings(calibration.scenario(), {"isolate=false", "mode=" + check.scenario.mode(0)}));
    ASSIGN_OR_RETURN(const Result reference, runner.MeasureOnce(same));
    check.references.push_back(SampleRate(reference.runs(0)));
  }
  ASSIGN_OR_RETURN(Result repeat, runner.MeasureOnce(check.scenario));
  check.repeats.push_back(std::move(repeat));
  return {};
}

// What makes the median repeat's ratio to its own reference the one that is scored.
double DriftOf(const Check& check, const Run& measured, const Result& calibration) {
  if (check.references.empty()) return 1;
  std::vector<double> ratios;
  for (size_t i = 0; i < check.repeats.size(); ++i)
    ratios.push_back(SampleRate(check.repeats[i].runs(0)) / check.references[i]);
  return SampleRate(measured) / Median(ratios) /
         SampleRate(*FindRun(calibration, check.scenario.mode(0)));
}

Status Conclude(Result& result) {
  std::vector<double> errors;
  int clear = 0;
  int right = 0;
  for (const Run& run : result.runs()) {
    const Prediction& prediction = run.prediction();
    errors.push_back(prediction.has_error() ? std::abs(prediction.error()) : 1);
    if (prediction.has_lead() && prediction.lead() < kClearLead) continue;
    ++clear;
    right += run.bottleneck() == prediction.measured_bottleneck() ? 1 : 0;
  }
  const bool met = Median(errors) <= kMostMedianError && std::ranges::max(errors) <= kMostError &&
                   right == clear;
  result.set_verdict(
      fmt::format("Over {}, the median error is {:.1f}% and the worst {:.1f}%. The bottleneck is "
                  "right in {} of the {} where it leads by {:g}%. "
                  "That is {} the {:g}% and {:g}% that a plan should keep to.",
                  Counted(result.runs_size(), "configuration"), 100 * Median(errors),
                  100 * std::ranges::max(errors), right, clear, 100 * kClearLead,
                  met ? "within" : "short of every bottleneck right and", 100 * kMostMedianError,
                  100 * kMostError));
  return met ? Status()
             : FallShort(Shortfall::kMissed,
                         "plans are less accurate on this machine than they should be");
}

}  // namespace

Status ValidatePlans(Scenario scenario, Result& result) {
  if (scenario.step_seconds() > 0 || scenario.has_model() || scenario.has_link() ||
      scenario.has_throttle() || scenario.has_ranks() || scenario.has_epochs() ||
      scenario.payload() != "uint8" || !scenario.mode().empty()) {
    return UsageError(
        "validate chooses the modes, payloads, steps, links, throttles and ranks itself, and runs "
        "by --duration");
  }
  CatchInterrupts();
  Runner runner;
  ASSIGN_OR_RETURN(scenario,
                   WithSettings(scenario, {"isolate=true", "device=none", "mode=local,remote"}));
  Progress::Log("calibrating");
  ASSIGN_OR_RETURN(const Result calibration, runner.Measure(scenario));
  ASSIGN_OR_RETURN(const Calibration known, Calibration::Of(calibration));
  if (known.dataset.opaque()) return UsageError("validate needs images");
  std::vector<Check> checks;
  for (const std::string& configuration : Configurations(known, SampleRate(calibration.runs(1)))) {
    ASSIGN_OR_RETURN(checks.emplace_back(), Foretell(known, configuration));
  }

  Status status;
  Runner repeater;
  for (size_t turn = 0, turns = checks.size() * scenario.repeats(); turn < turns && status.ok();
       ++turn) {
    Check& check = checks[BackAndForth(turn, checks.size())];
    repeater.Announce(check.predicted.name(), turn, turns);
    status = Annotate(Repeat(calibration, repeater, check), check.predicted.name());
  }
  runner.Describe("validate", result);
  *result.mutable_scenario() = calibration.scenario();
  result.set_predicted(true);
  result.set_partial(!status.ok());
  for (Check& check : checks) {
    if (check.repeats.empty()) continue;
    const Run measured = PoolRun(check.repeats);
    Score(measured, DriftOf(check, measured, calibration), check.predicted);
    *result.add_runs() = check.predicted;
  }
  if (!result.runs().empty()) status.Update(Conclude(result));
  return status;
}

}  // namespace feedbench
