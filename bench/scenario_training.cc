#include "bench/scenario_training.h"

#include <algorithm>
#include <filesystem>
#include <string>
#include <vector>

#include "common/text.h"
#include "pipeline/transform/transform.h"

namespace feedbench {
namespace {

constexpr int kMostGpus = 128;
constexpr double kUsualLearningRate = 0.02;
constexpr double kUsualHeldOut = 0.1;
constexpr uint32_t kUsualEpochs = 20;

// Refuses the first of the options that is given, unless what they need is.
Status Need(bool present, std::string_view what,
            std::initializer_list<std::pair<bool, std::string_view>> options) {
  for (const auto& [given, option] : options) {
    if (given && !present) return UsageError("{} needs {}", option, what);
  }
  return {};
}

Status ResolveStep(Scenario& scenario) {
  if (scenario.step_seconds() == 0) scenario.clear_step_seconds();
  if (scenario.step_deviation_seconds() == 0) scenario.clear_step_deviation_seconds();
  if (scenario.min_utilization() == 0) scenario.clear_min_utilization();
  RETURN_IF_ERROR(Need(scenario.has_step_seconds(), "--step",
                       {{scenario.has_step_deviation_seconds(), "--step-deviation"}}));
  RETURN_IF_ERROR(Need(scenario.has_step_deviation_seconds(), "--step-deviation",
                       {{scenario.has_step_distribution(), "--step-distribution"}}));
  if (scenario.has_step_deviation_seconds() && !scenario.has_step_distribution())
    scenario.set_step_distribution("normal");
  // Cutting off what is negative would raise the mean.
  if (scenario.step_distribution() != "lognormal" &&
      2 * scenario.step_deviation_seconds() > scenario.step_seconds()) {
    return UsageError(
        "--step-deviation may be at most half of --step\nFor a wider spread, pass "
        "--step-distribution lognormal.");
  }
  return Need(scenario.has_step_seconds() || scenario.has_model(), "--step or --model",
              {{scenario.has_min_utilization(), "--min-utilization"}});
}

Status CheckOneSize(const std::string& text, std::string_view option) {
  const StatusOr<Transform> transform = Transform::Parse(text);
  RETURN_IF_ERROR(Annotate(transform.status(), option));
  if (transform->fixed_size) return {};
  return UsageError(
      "a model needs images of one size, and {} leaves them their own\nEnd it with a crop.",
      option);
}

std::vector<std::string> BuiltInNetworks() {
  return {
#define FEEDBENCH_NETWORK(name, function) name,
#include "trainer_client/learning/networks.inc"
#undef FEEDBENCH_NETWORK
  };
}

Status ResolveModel(Scenario& scenario) {
  RETURN_IF_ERROR(Need(scenario.has_model(), "--model",
                       {{scenario.forward_only(), "--forward-only"},
                        {scenario.has_precision(), "--precision"},
                        {scenario.has_learning_rate(), "--learning-rate"},
                        {scenario.has_until_accuracy(), "--until-accuracy"}}));
  if (!scenario.has_model()) return {};
  const std::vector<std::string> ours = BuiltInNetworks();
  std::string name = NormalKey(scenario.model());
  std::erase(name, '_');
  if (std::error_code error; std::ranges::count(ours, name) > 0) {
    scenario.set_model(name);
  } else if (!std::filesystem::is_regular_file(scenario.model(), error)) {
    return UsageError("--model: '{}' is no TorchScript file, and not {}", scenario.model(),
                      JoinWords(ours, "or"));
  }
  if (!scenario.forward_only() && !scenario.has_learning_rate())
    scenario.set_learning_rate(kUsualLearningRate);
  return CheckOneSize(scenario.transform(), "--transform");
}

Status ResolveAccuracy(Scenario& scenario) {
  RETURN_IF_ERROR(Need(scenario.has_until_accuracy(), "--until-accuracy",
                       {{scenario.has_held_out(), "--held-out"},
                        {scenario.has_held_out_data(), "--held-out-data"},
                        {scenario.has_held_out_transform(), "--held-out-transform"},
                        {scenario.has_evaluate_every(), "--evaluate-every"}}));
  if (!scenario.has_until_accuracy()) return {};
  if (scenario.forward_only())
    return UsageError("--until-accuracy conflicts with --forward-only, which learns nothing");
  if (!scenario.has_epochs()) scenario.set_epochs(kUsualEpochs);
  if (!scenario.has_held_out() && !scenario.has_held_out_data())
    scenario.set_held_out(kUsualHeldOut);
  if (!scenario.has_held_out_transform()) {
    scenario.set_held_out_transform(scenario.transform() == "train" ? "eval"
                                                                    : scenario.transform());
  }
  return CheckOneSize(scenario.held_out_transform(), "--held-out-transform");
}

bool IsDevice(std::string_view name) {
  for (int index = 0; index < kMostGpus; ++index) {
    if (name == fmt::format("cuda:{}", index)) return true;
  }
  return name.empty() || name == "cuda" || name == "cpu" || name == "none";
}

Status ResolveDevice(Scenario& scenario) {
  scenario.set_device(Lowercase(scenario.device()));
  if (!IsDevice(scenario.device())) {
    return UsageError("--device: unknown value '{}'; expected cuda, cuda:N, cpu or none",
                      scenario.device());
  }
  const bool emulated = scenario.has_copy_rate_bytes_per_second();
  if (emulated && scenario.device().empty())
    scenario.set_device(scenario.has_model() ? "cpu" : "none");
  if (emulated && scenario.device().starts_with("cuda"))
    return UsageError("--copy-rate emulates a device, so it conflicts with --device cuda");
  if (scenario.device() != "none") return {};
  if (scenario.has_model()) return UsageError("with --device none there is nowhere to run --model");
  if (emulated || (!scenario.throttle().has_feed() && !scenario.has_feed())) return {};
  return UsageError("with --device none there is no feed to {}",
                    scenario.has_feed() ? "vary" : "throttle");
}

}  // namespace

Status ResolveTraining(Scenario& scenario) {
  RETURN_IF_ERROR(ResolveStep(scenario));
  RETURN_IF_ERROR(ResolveModel(scenario));
  RETURN_IF_ERROR(ResolveAccuracy(scenario));
  if (scenario.reserve_cores() > 0 && scenario.bind() == "off")
    return UsageError("--reserve-cores conflicts with --bind off");
  return ResolveDevice(scenario);
}

}  // namespace feedbench
