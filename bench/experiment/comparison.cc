#include "bench/experiment/comparison.h"

#include <unistd.h>

#include <algorithm>
#include <utility>

#include "common/interrupt.h"

namespace feedbench {
namespace {

// A live trainer reports several times a second, once libtorch has loaded.
constexpr std::chrono::seconds kTrainerPatience(60);

}  // namespace

size_t Comparison::Add(Arm arm) {
  arms_.push_back(std::move(arm));
  return arms_.size() - 1;
}

Status Comparison::Run(Result& result) {
  Status status;
  for (; status.ok() && repeat_ < scenario_.repeats(); ++repeat_) status = RunRepeat();

  result.set_partial(!status.ok());
  *result.mutable_scenario() = scenario_;
  const Site& site = testbed_.site();
  for (const ServerDescription& server : site.servers) *result.add_hosts() = server.host();
  for (const Arm& arm : arms_) {
    if (arm.observed.together.empty()) continue;
    result.mutable_scenario()->set_device(arm.observed.together.front().device());
    *result.add_runs() = Summarize(arm.observed, scenario_, site.dataset,
                                   result.hosts(arm.trial.has_route() ? 1 : 0));
  }
  return status;
}

// Whatever is compared runs back to back, and the arms take turns to go first.
Status Comparison::RunRepeat() {
  std::vector<Arm*> order;
  order.reserve(arms_.size());
  for (size_t i = 0; i < arms_.size(); ++i) order.push_back(&arms_[(repeat_ + i) % arms_.size()]);
  for (Arm* arm : order) RETURN_IF_ERROR(RunTogether(*arm));
  if (!scenario_.isolate()) return {};
  for (const std::string& stage : Isolable(arms_.back().trial)) {
    for (Arm* arm : order) {
      if (std::ranges::count(Isolable(arm->trial), stage) > 0)
        RETURN_IF_ERROR(RunAlone(*arm, stage));
    }
  }
  return {};
}

Status Comparison::RunTogether(Arm& arm) {
  if (arm.follows) SizeAs(arms_[*arm.follows].observed.together.back(), arm.trial);
  Report report;
  Window window;
  Status status = RunTrial(arm, arm.trial, "", report, &window);
  // A repeat that broke off is better than none, but not to be mixed with whole ones.
  if (report.has_measurement() && (status.ok() || arm.observed.together.empty())) {
    arm.observed.together.push_back(report.measurement());
    arm.observed.windows.push_back(std::move(window));
  }
  return status;
}

Status Comparison::RunAlone(Arm& arm, const std::string& stage) {
  const Trial trial = AloneTrial(scenario_, arm.trial, stage, arm.observed.together.front());
  Report report;
  RETURN_IF_ERROR(RunTrial(arm, trial, fmt::format(", {} alone", stage), report, nullptr));
  arm.observed.alone[stage].push_back(report.measurement());
  return {};
}

Status Comparison::RunTrial(Arm& arm, Trial trial, std::string_view detail, Report& report,
                            Window* window) {
  StartAtEpoch(trials_done_, trial);
  const std::string name = fmt::format("{} run{}", arm.observed.name, detail);
  Status status = Steer(arm, trial, name, report, window);
  ++trials_done_;
  if (status.ok()) return status;
  RETURN_IF_ERROR(CheckInterrupt());
  return Annotate(testbed_.Explain(status), name);
}

Status Comparison::Steer(const Arm& arm, const Trial& trial, const std::string& name,
                         Report& report, Window* window) {
  ASSIGN_OR_RETURN(Child * trainer, TrainerFor(arm));
  const Socket& channel = trainer->channel();
  for (Status status = channel.SendMessage(trial); status.ok();
       status = channel.ReceiveMessage(report)) {
    if (report.has_failure()) {
      return {static_cast<StatusCode>(report.failure().code()), report.failure().message()};
    }
    if (report.has_measurement()) return {};
    RETURN_IF_ERROR(CheckInterrupt());
    if (report.event() == Report::NONE) {
      ShowProgress(name, report.steps_done(), trial.open().order().steps().count());
    } else if (window != nullptr) {
      Watch(arm, report, *window);
    }
  }
  return absl::InternalError(trainer->Fate().value_or("the trainer has stopped answering"));
}

void Comparison::Watch(const Arm& arm, const Report& report, Window& window) {
  const bool opened = report.event() == Report::WINDOW_OPENED;
  if (opened) {
    testbed_.ScheduleFaults(FromNanos(report.clock_ns()));
  } else {
    testbed_.CancelFaults();
  }
  const bool link_on_servers =
      arm.trial.has_route() && testbed_.site().servers.front().has_storage_link();
  Snapshot& snapshot = opened ? window.opened : window.closed;
  snapshot = arm.observed.transport || link_on_servers ? testbed_.LookAtEverything()
                                                       : testbed_.LookAtLinks();
  if (!arm.trial.has_route()) snapshot.link.reset();
  if (link_on_servers) snapshot.storage_link.reset();
}

// Each way of loading has a process of its own, so that peak memory is its own too.
StatusOr<Child*> Comparison::TrainerFor(const Arm& arm) {
  std::unique_ptr<Child>& trainer =
      trainers_[arm.observed.transport ? arm.observed.transport->name() : arm.observed.name];
  if (!trainer) {
    ASSIGN_OR_RETURN(trainer, Child::Spawn(kTrainerProgram, {}, STDIN_FILENO));
    trainer->channel().SetTimeout(kTrainerPatience);
  }
  return trainer.get();
}

void Comparison::ShowProgress(const std::string& name, uint64_t steps_done, uint64_t steps) const {
  size_t trials = 0;
  for (const Arm& arm : arms_) trials += 1 + (scenario_.isolate() ? Isolable(arm.trial).size() : 0);
  const double of_trial =
      steps > 0 ? static_cast<double>(steps_done) / static_cast<double>(steps) : 0;
  progress_.Show(fmt::format("repeat {} of {}: {}, batch {}", repeat_ + 1, scenario_.repeats(),
                             name, steps_done + 1),
                 (trials_done_ + of_trial) / static_cast<double>(trials * scenario_.repeats()));
}

}  // namespace feedbench
