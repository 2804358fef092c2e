#include "bench/plan/plan.h"

#include <algorithm>
#include <array>

#include "bench/analysis/range.h"
#include "bench/plan/forecast.h"
#include "bench/plan/plan_verdict.h"
#include "bench/plan/sizing.h"
#include "bench/result_file.h"
#include "bench/scenario.h"
#include "common/text.h"
#include "common/units.h"

namespace feedbench {
namespace {

// Those that the model has a term for, and those that only say how to measure.
constexpr auto kPredictable = std::to_array<std::string_view>({"mode",
                                                               "batch_size",
                                                               "payload",
                                                               "prefetch",
                                                               "workers",
                                                               "server_workers",
                                                               "server_count",
                                                               "reads_in_flight",
                                                               "connections",
                                                               "step",
                                                               "step_deviation",
                                                               "step_distribution",
                                                               "copy_rate",
                                                               "feed",
                                                               "device",
                                                               "link",
                                                               "storage_link",
                                                               "throttle",
                                                               "ranks",
                                                               "min_utilization",
                                                               "seed",
                                                               "epochs",
                                                               "duration",
                                                               "repeats",
                                                               "isolate",
                                                               "alone_duration",
                                                               "server",
                                                               "dataset",
                                                               "tls_ca",
                                                               "tls_cert",
                                                               "tls_key",
                                                               "tls_name",
                                                               "token_file",
                                                               "server_timeout",
                                                               "rendezvous",
                                                               "rank_timeout",
                                                               "read_ahead_bytes",
                                                               "lanes"});
// These may differ too where an emulated step takes a model's place.
constexpr auto kModelSettings = std::to_array<std::string_view>(
    {"model", "forward_only", "precision", "learning_rate", "until_accuracy", "held_out",
     "held_out_data", "held_out_transform", "evaluate_every"});

// Refuses a change whose cost the calibration cannot tell, such as another transform.
Status CheckPredictable(const Calibration& calibration, const Scenario& scenario) {
  if (calibration.dataset.opaque() && scenario.payload() != "uint8")
    return UsageError("opaque records have only the one payload");
  if (scenario.has_model() && scenario.device() != calibration.scenario.device()) {
    return UsageError(
        "the result cannot tell what the model takes on another device\nPass its time there as "
        "--step.");
  }
  for (const std::string& key : DifferingKeys(calibration.scenario, scenario)) {
    if (std::ranges::count(kPredictable, key) > 0) continue;
    if (!scenario.has_model() && std::ranges::count(kModelSettings, key) > 0) continue;
    return UsageError(
        "the result cannot tell what another {} costs\nMeasure that with `feedbench run`, and plan "
        "from its result.",
        key);
  }
  return {};
}

// What the measured run was given, or filled in for itself, that the options should not be bound
// by.
void Loosen(const Calibration& known, const std::vector<Assignment>& options, Scenario& scenario) {
  if (Gives(options, "workers")) scenario.clear_server_workers();
  if (Gives(options, "server")) scenario.clear_server_count();
  if (!known.local_loader.empty() && !HasMode(scenario, "local")) scenario.add_mode("local");
  if (Gives(options, "server_count")) {
    scenario.clear_server();
    scenario.clear_dataset();
    ClearCredentials(scenario);
  }
  if (Gives(options, "step")) {
    scenario.clear_forward_only();
    scenario.clear_precision();
    scenario.clear_learning_rate();
    scenario.clear_until_accuracy();
    scenario.clear_held_out_samples();
    scenario.clear_held_out_transform();
    scenario.clear_evaluate_every();
    scenario.clear_step_deviation_seconds();
    scenario.clear_step_distribution();
    scenario.clear_min_utilization();
  }
  const bool for_servers = Gives(options, "link") || Gives(options, "server_count") ||
                           Gives(options, "server_workers") || Gives(options, "connections");
  if (for_servers && !HasMode(scenario, "remote")) scenario.add_mode("remote");
}

}  // namespace

StatusOr<Scenario> Amend(const Calibration& calibration, const std::vector<Assignment>& options) {
  Scenario scenario = calibration.scenario;
  Loosen(calibration, options, scenario);
  RETURN_IF_ERROR(ApplySettings(options, scenario));
  Scenario completed = scenario;
  // The model's file and the data need not be on this host.
  if (completed.has_model()) completed.set_model("cnn");
  if (completed.data().empty()) completed.set_data("-");
  RETURN_IF_ERROR(CompleteScenario("run", completed));
  if (scenario.has_model()) completed.set_model(scenario.model());
  completed.set_data(scenario.data());
  // Completing drops the recipe of data that is already there, and `tls` if the run is local.
  Scenario compared = completed;
  if (scenario.has_generate()) *compared.mutable_generate() = scenario.generate();
  if (scenario.has_scale()) compared.set_scale(scenario.scale());
  if (calibration.scenario.has_tls() && !compared.has_tls())
    compared.set_tls(calibration.scenario.tls());
  RETURN_IF_ERROR(CheckPredictable(calibration, compared));
  return completed;
}

Run PredictedRun(const Calibration& calibration, const Scenario& scenario, const std::string& mode,
                 const Forecast& forecast) {
  const Ceiling& lowest = forecast.ceilings.front();
  const double doubt = std::min((lowest.emulated() ? 0.05 : 0.1 + calibration.For(mode).noise) +
                                    (forecast.extrapolations.empty() ? 0 : 0.15),
                                0.9);
  // The next ceiling holds even if this one is higher than was thought.
  double high = forecast.rate() * (1 + (lowest.emulated() ? 0 : doubt));
  for (const Ceiling& ceiling : forecast.ceilings)
    high = ceiling.emulated() ? std::min(high, ceiling.samples_per_second()) : high;
  const auto range = [&](double factor) {
    Range scaled;
    scaled.set_median(factor * forecast.rate());
    scaled.set_low(factor * forecast.rate() * (1 - doubt));
    scaled.set_high(factor * high);
    return scaled;
  };
  Run run;
  run.set_name(mode);
  *run.mutable_samples_per_second() = range(1);
  *run.mutable_bytes_per_second() = range(PayloadBytes(calibration, scenario.payload()));
  if (forecast.utilization) {
    *run.mutable_accelerator_utilization() = range(*forecast.utilization / forecast.rate());
    run.mutable_accelerator_utilization()->set_high(
        std::min(run.accelerator_utilization().high(), 1.0));
  }
  run.set_bottleneck(lowest.name());
  Prediction& prediction = *run.mutable_prediction();
  prediction.mutable_ceilings()->Add(forecast.ceilings.begin(), forecast.ceilings.end());
  prediction.mutable_extrapolations()->Add(forecast.extrapolations.begin(),
                                           forecast.extrapolations.end());
  const auto next = std::ranges::find_if(
      forecast.ceilings, [&](const Ceiling& other) { return other.name() != lowest.name(); });
  if (next != forecast.ceilings.end())
    prediction.set_lead(next->samples_per_second() / forecast.rate() - 1);
  return run;
}

StatusOr<Result> Plan(const Result& measured, Calibration calibration, const Scenario& scenario,
                      const PlanOptions& options) {
  Result plan;
  plan.set_format_version(kResultVersion);
  plan.set_command("plan");
  plan.set_predicted(true);
  plan.set_started_at(measured.started_at());
  *plan.mutable_scenario() = scenario;
  *plan.mutable_dataset() = measured.dataset();
  *plan.mutable_hosts() = measured.hosts();
  for (const std::string& mode : scenario.mode()) {
    *plan.add_runs() =
        PredictedRun(calibration, scenario, mode, Predict(calibration, scenario, mode));
  }
  if (options.has_gpus()) {
    ASSIGN_OR_RETURN(*plan.mutable_sizing(), SizeCluster(calibration, scenario, options));
  } else {
    const Processors& cpus = calibration.trainers;
    calibration.assumptions.push_back(fmt::format(
        "The hosts are those that were measured{}{}.",
        calibration.server ? "" : ", so any servers share the trainer's cores",
        cpus.threads > cpus.cores
            ? fmt::format(", and a core's two hyperthreads do {} times its work", kHyperthreadGain)
            : ""));
  }
  if (scenario.payload() != calibration.scenario.payload() &&
      (scenario.payload() == "float32" || calibration.scenario.payload() == "float32")) {
    calibration.assumptions.push_back(
        fmt::format("Normalising to float32 takes a loader {} a sample.",
                    FormatSeconds(NormalizingSeconds(calibration, "float32"))));
  }
  if (calibration.server && scenario.server_workers() > calibration.scenario.server_workers()) {
    calibration.assumptions.emplace_back(
        "The servers are started with enough --workers of their own.");
  }
  plan.mutable_assumptions()->Add(calibration.assumptions.begin(), calibration.assumptions.end());
  plan.mutable_warnings()->Add(calibration.warnings.begin(), calibration.warnings.end());
  plan.set_verdict(PlanVerdict(plan, calibration));
  return plan;
}

void Score(const Run& measured, double drift, Run& predicted) {
  if (!measured.has_samples_per_second()) return;
  Prediction& prediction = *predicted.mutable_prediction();
  *prediction.mutable_measured_samples_per_second() = measured.samples_per_second();
  prediction.set_measured_bottleneck(measured.bottleneck());
  if (drift != 1) prediction.set_drift(drift);
  prediction.set_error(SampleRate(predicted) * drift / SampleRate(measured) - 1);
}

}  // namespace feedbench
