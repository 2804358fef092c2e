#include "bench/experiment/experiment.h"

#include <unistd.h>

#include <algorithm>
#include <ctime>
#include <utility>

#include <fmt/chrono.h>

#include "bench/analysis/summary.h"
#include "bench/experiment/testbed.h"
#include "common/interrupt.h"
#include "common/machine.h"

namespace feedbench {
namespace {

constexpr uint32_t kFormatVersion = 1;
// A live trainer reports several times a second, once libtorch has loaded.
constexpr std::chrono::seconds kTrainerPatience(60);

// One of the things compared. Each has its own process, so that peak memory is its own too.
struct Arm {
  Trial trial;
  Observations observed;
  std::unique_ptr<Child> trainer;
};

class Experiment {
 public:
  Experiment(const Scenario& scenario, Testbed& testbed, const Progress& progress)
      : scenario_(scenario), testbed_(testbed), progress_(progress) {}

  void AddArm(const std::string& name, Trial trial) {
    arms_.push_back({std::move(trial), {.name = name, .read_first = arms_.empty()}});
  }

  Status Run(Result& result) {
    Status status;
    for (; status.ok() && repeat_ < scenario_.repeats(); ++repeat_) status = RunRepeat();

    result.set_partial(!status.ok());
    *result.mutable_scenario() = scenario_;

    if (testbed_.site().server.has_host()) *result.add_hosts() = testbed_.site().server.host();
    for (const Arm& arm : arms_) {
      if (arm.observed.together.empty()) continue;
      result.mutable_scenario()->set_device(arm.observed.together.front().device());
      *result.add_runs() = Summarize(arm.observed, scenario_, testbed_.site().dataset,
                                     result.hosts(arm.trial.has_route() ? 1 : 0));
    }
    return status;
  }

 private:
  // Whatever is compared runs back to back, and the arms take turns to go first.
  Status RunRepeat() {
    std::vector<Arm*> order;
    order.reserve(arms_.size());
    for (size_t i = 0; i < arms_.size(); ++i) order.push_back(&arms_[(repeat_ + i) % arms_.size()]);
    for (Arm* arm : order) RETURN_IF_ERROR(RunTogether(*arm));
    if (!scenario_.isolate()) return {};
    for (const std::string& stage : Isolable(arms_.back().trial)) {
      for (Arm* arm : order) {
        if (std::ranges::count(Isolable(arm->trial), stage) == 0) continue;
        const Trial trial =
            AloneTrial(scenario_, arm->trial, stage, arm->observed.together.front());
        ASSIGN_OR_RETURN(Measurement alone,
                         RunTrial(*arm, trial, fmt::format(", {} alone", stage)));
        arm->observed.alone[stage].push_back(std::move(alone));
      }
    }
    return {};
  }

  Status RunTogether(Arm& arm) {
    const Instant began = Now();
    const double cpu_seconds = ProcessUsage().cpu_seconds();
    ASSIGN_OR_RETURN(Measurement together, RunTrial(arm, arm.trial, ""));
    arm.observed.together.push_back(std::move(together));
    if (scenario_.has_link() && arm.trial.has_route()) {
      // The emulator is all that this process runs during a trial.
      arm.observed.link_emulator_cores.push_back((ProcessUsage().cpu_seconds() - cpu_seconds) /
                                                 ToSeconds(Now() - began));
    }
    return {};
  }

  StatusOr<Measurement> RunTrial(Arm& arm, Trial trial, std::string_view detail) {
    StartAtEpoch(trials_done_, trial);
    const std::string name = fmt::format("{} run{}", arm.observed.name, detail);
    StatusOr<Measurement> measurement = Steer(arm, trial, name);
    ++trials_done_;
    if (measurement.ok()) return measurement;
    RETURN_IF_ERROR(CheckInterrupt());
    return Annotate(testbed_.Explain(measurement.status()), name);
  }

  StatusOr<Measurement> Steer(Arm& arm, const Trial& trial, const std::string& name) {
    if (!arm.trainer) {
      ASSIGN_OR_RETURN(arm.trainer, Child::Spawn(kTrainerProgram, {}, STDIN_FILENO));
      arm.trainer->channel().SetTimeout(kTrainerPatience);
    }
    const Socket& channel = arm.trainer->channel();
    Report report;
    for (Status status = channel.SendMessage(trial); status.ok();
         status = channel.ReceiveMessage(report)) {
      if (report.has_measurement()) return report.measurement();
      if (report.has_failure()) {
        return Status(static_cast<StatusCode>(report.failure().code()), report.failure().message());
      }
      RETURN_IF_ERROR(CheckInterrupt());
      ShowProgress(name, report.steps_done(), trial.open().order().steps().count());
    }
    return absl::InternalError(arm.trainer->Fate().value_or("the trainer has stopped answering"));
  }

  void ShowProgress(const std::string& name, uint64_t steps_done, uint64_t steps) const {
    size_t trials = 0;
    for (const Arm& arm : arms_) {
      trials += 1 + (scenario_.isolate() ? Isolable(arm.trial).size() : 0);
    }
    const double of_trial =
        steps > 0 ? static_cast<double>(steps_done) / static_cast<double>(steps) : 0;
    progress_.Show(fmt::format("repeat {} of {}: {}, batch {}", repeat_ + 1, scenario_.repeats(),
                               name, steps_done + 1),
                   (trials_done_ + of_trial) / static_cast<double>(trials * scenario_.repeats()));
  }

  const Scenario& scenario_;
  Testbed& testbed_;
  const Progress& progress_;
  std::vector<Arm> arms_;
  uint32_t repeat_ = 0;
  uint32_t trials_done_ = 0;
};

}  // namespace

void BeginResult(std::string_view command, Result& result) {
  result.set_format_version(kFormatVersion);
  result.set_command(std::string(command));
  result.set_started_at(fmt::format("{:%FT%TZ}", fmt::gmtime(std::time(nullptr))));
  *result.add_hosts() = DescribeHost("trainer");
  CatchInterrupts();
}

Status CompareLoading(Scenario scenario, Result& result) {
  const Progress progress;
  ASSIGN_OR_RETURN(const std::unique_ptr<Testbed> testbed, Testbed::ForData(scenario, progress));
  Experiment experiment(scenario, *testbed, progress);
  for (const std::string& mode : scenario.mode()) {
    experiment.AddArm(mode, LoadingTrial(scenario, testbed->site(), mode));
  }
  BeginResult("run", result);
  *result.mutable_dataset() = testbed->site().dataset;
  return experiment.Run(result);
}

Status CompareTransports(Scenario scenario, Result& result) {
  const Progress progress;
  ASSIGN_OR_RETURN(const std::unique_ptr<Testbed> testbed, Testbed::ForTransport(scenario));
  const Site& site = testbed->site();
  scenario.set_isolate(false);
  scenario.set_batch_bytes(TransportTrial(scenario, site, "grpc").open().order().blank_bytes());
  Experiment experiment(scenario, *testbed, progress);
  // grpc goes first, because only it can carry the reason for a refusal.
  for (const std::string transport : {"grpc", "tcp", "grpc-plain"}) {
    if (transport == "tcp" && site.raw_tcp_address.empty()) continue;
    experiment.AddArm(transport, TransportTrial(scenario, site, transport));
  }
  BeginResult("net", result);
  return experiment.Run(result);
}

}  // namespace feedbench
