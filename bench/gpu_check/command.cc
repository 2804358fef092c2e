#include "bench/gpu_check/command.h"

#include "bench/experiment/trainer_program.h"
#include "bench/gpu_check/checks.h"
#include "bench/measure.h"
#include "bench/outputs.h"
#include "bench/scenario.h"
#include "common/progress.h"
#include "common/text.h"

namespace feedbench {
namespace {

// The options of `run`, with defaults that suit the check.
StatusOr<Scenario> ScenarioToCheck(const Arguments& arguments) {
  ASSIGN_OR_RETURN(Scenario scenario, GatherScenario("run", arguments));
  const std::vector<Assignment> given = arguments.For(scenario);
  if (scenario.has_step_seconds()) return UsageError("gpu-check takes a real model, and no --step");
  if (scenario.device().empty()) scenario.set_device("cuda");
  const bool rehearsal = Lowercase(scenario.device()) == "cpu";
  if (!scenario.has_model()) scenario.set_model(rehearsal ? "resnet18" : "resnet50");
  if (!Gives(given, "batch_size")) scenario.set_batch_size(rehearsal ? 4 : 256);
  // The model on resident data is a stage alone, and is to be told from the run within 1%.
  if (!Gives(given, "alone_duration"))
    scenario.set_alone_duration_seconds(scenario.duration_seconds());
  if (!Gives(given, "generate") && !Gives(given, "scale")) {
    constexpr uint32_t kLeastSamples = 256;
    scenario.mutable_generate()->set_samples(
        std::max(kLeastSamples, scenario.batch_size() * std::max(scenario.ranks(), 1U)));
  }
  RETURN_IF_ERROR(CompleteScenario("run", scenario));
  return scenario;
}

}  // namespace

Status GpuCheckCommand(const std::string& /*command*/, const Arguments& arguments) {
  ASSIGN_OR_RETURN(Scenario scenario, ScenarioToCheck(arguments));
  ASSIGN_OR_RETURN(Outputs outputs, Outputs::Parse(arguments));
  outputs.DefaultToJson("gpu-check.json");
  RETURN_IF_ERROR(outputs.CheckWritable());
  ASSIGN_OR_RETURN(const std::unique_ptr<Job> job,
                   Job::Join("run", scenario, /*heed_launcher=*/false));
  ASSIGN_OR_RETURN(const Program trainer, TrainerWithLibtorch());
  Progress::Log("testing and timing the feed on " + scenario.device());
  const StatusOr<Measurement> feed = AskTrainer(trainer, Trial::FEED_CHECKS, scenario.device());
  if (!feed.ok()) {
    return Error(feed.status().code(),
                 "{}\n`feedbench doctor` shows what is missing. To rehearse, pass --device cpu.",
                 Message(feed.status()));
  }

  Result result;
  Status status = MeasureAndJudge("run", scenario, {.job = *job, .states_time = true}, result);
  if (result.runs().empty()) return status;
  *result.mutable_torch() = feed->torch();
  AddChecks(feed->feed_checks(), result);
  status.Update(outputs.Publish(result));
  status.Update(CheckOutcome(result));
  return status;
}

}  // namespace feedbench
