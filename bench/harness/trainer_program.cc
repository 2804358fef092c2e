#include "bench/harness/trainer_program.h"

#include <unistd.h>

#include "bench/harness/trainers.h"
#include "bench/result/verdict.h"
#include "common/file.h"
#include "common/interrupt.h"
#include "common/program.h"
#include "common/text.h"

namespace feedbench::bench {
namespace {

// Lines of NAME=VALUE, or else why there are none.
StatusOr<std::string> LibtorchVariables() {
  const std::filesystem::path prefix = ProgramFolder().parent_path();
  if (std::error_code error; std::filesystem::exists(prefix / kBuiltTorchModule, error))
    return ReadFile(prefix / "lib/feedbench/torch-environment", 1 << 20);
  const std::string python = Environment("FEEDBENCH_PYTHON").value_or("python3");
  const StatusOr<std::unique_ptr<Child>> finder = Child::Spawn(
      {python, {python, prefix / "share/feedbench/torch_module.py"}, /*has_children=*/true},
      STDOUT_FILENO);
  if (!finder.ok()) {
    return Error(StatusCode::kNotFound,
                 "there is no PyTorch: {}\nSet FEEDBENCH_PYTHON to a Python that has it.",
                 Message(finder.status()));
  }
  ASSIGN_OR_RETURN(std::string printed, (*finder)->ReadToEnd());
  if (printed.starts_with(kTorchLibrariesVariable)) return printed;
  return Error(StatusCode::kFailedPrecondition, "{}",
               printed.empty() ? (*finder)->Fate().value_or(python + " said nothing of PyTorch")
                               : std::string(Trim(printed)));
}

}  // namespace

StatusOr<Program> TrainerWithLibtorch() {
  ASSIGN_OR_RETURN(const std::string variables, LibtorchVariables());
  Program trainer = Program::Beside(kTrainerProgram);
  for (const std::string_view line : Split(variables, '\n')) {
    if (line.empty() || line.ends_with('=')) continue;
    const std::string name(Split(line, '=').front());
    // The dynamic linker's are lists, in which the user's own entries stay.
    const std::optional<std::string> own =
        name.starts_with("LD_") ? Environment(name.c_str()) : std::nullopt;
    trainer.variables.push_back(std::string(line) + (own ? ":" + *own : ""));
  }
  return trainer;
}

StatusOr<Program> TrainerFor(Scenario& scenario, Result& result) {
  TrainerSettings& trainer_settings = *scenario.mutable_trainer();
  const bool has_ranks = scenario.job().ranks() > 1;
  if (trainer_settings.device() == "none" && !has_ranks) return Program::Beside(kTrainerProgram);
  StatusOr<Program> trainer = TrainerWithLibtorch();
  if (trainer.ok() || absl::IsCancelled(trainer.status())) return trainer;
  const char* user = has_ranks                            ? "several ranks"
                     : trainer_settings.has_model()       ? "--model"
                     : !trainer_settings.device().empty() ? "--device"
                     : trainer_settings.has_feed() || scenario.emulation().throttle().has_feed()
                         ? "the feed"
                         : nullptr;
  if (user != nullptr)
    return Annotate(trainer.status(), fmt::format("loading PyTorch for {}", user));
  trainer_settings.set_device("none");
  const std::string_view why = Message(trainer.status());
  *result.add_warnings() = MakeWarning(
      "no_torch",
      fmt::format("batches were left in host memory and not fed to a device, because {}",
                  FirstLine(why)),
      Split(why, '\n').back());
  return Program::Beside(kTrainerProgram);
}

StatusOr<Measurement> AskTrainer(const Program& trainer, Trial::Inquiry inquiry,
                                 const std::string& device) {
  ASSIGN_OR_RETURN(Trainers process, Trainers::Start(1, std::chrono::minutes(1), trainer));
  Trial trial;
  trial.set_inquiry(inquiry);
  trial.set_device(device);
  std::vector<Measurement> answers;
  RETURN_IF_ERROR(process.Run(
      {trial}, [](const Report&) { return CheckInterrupt(); }, answers));
  return answers.front();
}

}  // namespace feedbench::bench
