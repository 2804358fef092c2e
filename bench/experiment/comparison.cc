#include "bench/experiment/comparison.h"

#include <algorithm>
#include <utility>

#include "bench/analysis/peers.h"
#include "bench/analysis/ranks.h"
#include "bench/experiment/expected_time.h"
#include "common/interrupt.h"
#include "pipeline/pipeline.h"

namespace feedbench {
namespace {

// A stage alone is measured only once if it takes this many times as long as it measures.
constexpr double kCostlyAlone = 5;
constexpr double kTrainerStartSeconds = 1;

// Those that do not depend on where batches are made.
bool IsInTrainer(std::string_view stage) { return stage == "feed" || stage == "step"; }

}  // namespace

size_t Comparison::Add(Arm arm) {
  arm.observed.first_host_share = job_.FirstHostShare();
  arms_.push_back(std::move(arm));
  return arms_.size() - 1;
}

Status Comparison::Run(Result& result) {
  const Instant began = Now();
  const bool aloud = occasion_.states_time && job_.reports();
  if (const std::optional<double> seconds = ExpectedTotal())
    StateExpectedTime(*seconds, aloud, result);
  Status status;
  for (; status.ok() && repeat_ < scenario_.repeats(); ++repeat_) {
    if (repeat_ == 1 && !result.has_expected_seconds())
      StateExpectedTime(ToSeconds(Now() - began) * scenario_.repeats(), aloud, result);
    status = RunRepeat();
  }
  result.set_took_seconds(ToSeconds(Now() - began));

  result.set_partial(!status.ok());
  *result.mutable_scenario() = scenario_;
  for (const Arm& arm : arms_) {
    if (arm.peer != nullptr) {
      *result.add_runs() = SummarizePeer(arm.observed, arm.peer->row(), scenario_,
                                         testbed_.site().dataset, result.hosts(0));
    }
    if (arm.peer != nullptr || arm.observed.together.empty()) continue;
    result.mutable_scenario()->set_device(DeviceOf(arm));
    *result.add_runs() = Summarize(arm.observed, scenario_, testbed_.site().dataset,
                                   result.hosts(arm.trial.has_route() ? 1 : 0));
  }
  return status;
}

std::string Comparison::DeviceOf(const Arm& arm) const {
  const std::string& device = arm.observed.together.front().device();
  // The ranks are on several GPUs, unless one was named.
  const bool several =
      scenario_.ranks() > 1 && device.starts_with("cuda") && device != scenario_.device();
  return several ? "cuda" : device;
}

double Comparison::ExpectedAlone(const Arm& arm, const std::string& stage) const {
  const uint64_t bytes = ExpectedBatchBytes(&arm.trial.dataset(), arm.trial.open().order());
  Measurement guess;
  guess.set_payload_bytes_per_sample(static_cast<double>(bytes) / scenario_.batch_size());
  guess.set_host_bytes_per_sample(guess.payload_bytes_per_sample());
  return ExpectedSeconds(scenario_, AloneTrial(scenario_, testbed_.site(), arm.trial, stage, guess))
      .value_or(0);
}

std::vector<std::string> Comparison::StagesAlone(const Arm& arm, uint32_t repeat) const {
  if (arm.observed.among_peers && !scenario_.isolate()) return {};
  std::vector<std::string> stages = Isolable(arm.trial);
  std::erase_if(stages, [&](const std::string& stage) {
    // Without a model's own time, its stretched steps would pass for its work.
    if (!scenario_.isolate() && stage != "step") return true;
    if (IsInTrainer(stage)) return &arm != &arms_.front();
    return repeat > 0 &&
           ExpectedAlone(arm, stage) > kCostlyAlone * scenario_.alone_duration_seconds() + 1;
  });
  return stages;
}

std::optional<double> Comparison::ExpectedTotal() const {
  double total = 0;
  for (const Arm& arm : arms_) {
    const std::optional<double> together = ExpectedSeconds(scenario_, arm.trial);
    if (!together || arm.peer != nullptr) return std::nullopt;
    total += scenario_.repeats() * *together + (arm.follows ? 0 : kTrainerStartSeconds);
    for (uint32_t repeat = 0; repeat < scenario_.repeats(); ++repeat) {
      for (const std::string& stage : StagesAlone(arm, repeat)) {
        total += ExpectedAlone(arm, stage);
      }
    }
  }
  return total;
}

// Whatever is compared runs back to back, and the arms take turns to go first.
Status Comparison::RunRepeat() {
  std::vector<Arm*> order;
  order.reserve(arms_.size());
  for (size_t i = 0; i < arms_.size(); ++i) order.push_back(&arms_[(repeat_ + i) % arms_.size()]);
  for (Arm* arm : order) RETURN_IF_ERROR(RunTogether(*arm));
  for (const std::string& stage : Isolable(arms_.back().trial)) {
    for (Arm* arm : order) {
      if (std::ranges::count(StagesAlone(*arm, repeat_), stage) > 0)
        RETURN_IF_ERROR(RunAlone(*arm, stage));
    }
  }
  return {};
}

Status Comparison::RunTogether(Arm& arm) {
  if (arm.peer != nullptr && !arm.peer->usable()) return {};
  // Where none was named, a peer takes the one that ours chose.
  if (arm.peer != nullptr) arm.trial.set_device(DeviceOf(arms_.front()));
  if (arm.follows) SizeAs(arms_[*arm.follows].observed.together.back(), arm.trial);
  Trial trial = arm.trial;
  if (repeat_ > 0 && arm.peer == nullptr) StartSizesAt(arm.observed.together.front(), trial);
  std::vector<Measurement> ranks;
  Window window;
  Status status = RunTrial(arm, std::move(trial), "", ranks, &window);
  if (occasion_.traces != nullptr && (status.ok() || scenario_.ranks() < 2)) KeepTraces(arm, ranks);
  // A repeat that broke off is better than none, but not to be mixed with whole ones, and some of
  // a job's ranks do not speak for it.
  if (status.ok() ||
      (arm.observed.together.empty() && ranks.size() == 1 && scenario_.ranks() < 2)) {
    arm.observed.together.push_back(MergeRanks(ranks));
    arm.observed.ranks.push_back(std::move(ranks));
    arm.observed.windows.push_back(std::move(window));
  }
  return arm.peer != nullptr ? CheckInterrupt() : status;
}

Status Comparison::RunAlone(Arm& arm, const std::string& stage) {
  const Trial trial =
      AloneTrial(scenario_, testbed_.site(), arm.trial, stage, arm.observed.together.front());
  std::vector<Measurement> ranks;
  RETURN_IF_ERROR(RunTrial(arm, trial, fmt::format(", {} alone", stage), ranks, nullptr));
  for (Arm& each : arms_) {
    if (&each == &arm || (IsInTrainer(stage) && each.peer == nullptr))
      each.observed.alone[stage].push_back(MergeRanks(ranks));
  }
  return {};
}

Status Comparison::RunTrial(Arm& arm, Trial trial, std::string_view detail,
                            std::vector<Measurement>& ranks, Window* window) {
  StartAtEpoch(occasion_.first_epoch + trials_done_, trial);
  trial.set_trace(occasion_.traces != nullptr && window != nullptr);
  const std::string name = fmt::format("{} run{}", arm.observed.name, detail);
  const Status status = Steer(arm, trial, name, ranks, window);
  ++trials_done_;
  if (!status.ok()) {
    RETURN_IF_ERROR(CheckInterrupt());
    return Annotate(testbed_.Explain(status), name);
  }
  ASSIGN_OR_RETURN(ranks, job_.Gather(ranks));
  return {};
}

Status Comparison::Steer(const Arm& arm, const Trial& trial, const std::string& name,
                         std::vector<Measurement>& ranks, Window* window) {
  const std::string group =
      arm.observed.transport ? arm.observed.transport->name() : arm.observed.name;
  uint64_t steps_done = 0;
  const auto watch = [&](const Report& report) {
    steps_done = std::max(steps_done, report.steps_done());
    if (job_.reports() && progress_.Due())
      ShowProgress(name, steps_done, trial.open().order().steps().count());
    if (report.event() != Report::NONE && window != nullptr) Watch(arm, report, *window);
    RETURN_IF_ERROR(CheckInterrupt());
    return job_.Check();
  };
  if (trial.device() != "none") HandOverGpus(group);
  // The job's store still has the addresses of trainers that were ended.
  const std::vector<Trial> dealt = job_.Deal(
      trial, restarts_.contains(group) ? fmt::format("{} {}", group, restarts_[group]) : group);
  if (arm.peer != nullptr) return arm.peer->Measure(dealt, watch, ranks);
  if (!trainers_.contains(group)) {
    ASSIGN_OR_RETURN(trainers_[group],
                     Trainers::Start(job_.own().size(),
                                     FromSeconds(job_.rendezvous().timeout_seconds()), trainer_));
  }
  return trainers_[group].Run(dealt, watch, ranks);
}

void Comparison::HandOverGpus(const std::string& group) {
  if (!job_.HasExclusiveGpus() || group == on_gpus_) return;
  if (trainers_.erase(on_gpus_) > 0) ++restarts_[on_gpus_];
  on_gpus_ = group;
}

// A rank on another host has another clock, but it started when rank 0 did, at a barrier.
void Comparison::KeepTraces(const Arm& arm, std::vector<Measurement>& ranks) {
  for (uint32_t rank = 0; Measurement & measured : ranks) {
    const bool same_clock = job_.placement()[rank].host() == job_.placement().front().host();
    RankTrace& trace = occasion_.traces->emplace_back();
    trace.set_run(arm.observed.name);
    trace.set_repeat(repeat_);
    trace.set_rank(rank++);
    trace.set_start_ns((same_clock ? measured : ranks.front()).start_ns());
    trace.set_error_bound_seconds(measured.clock().error_bound_seconds() +
                                  (same_clock ? 0 : measured.start_error_seconds()));
    for (const ServerUse& server : measured.servers()) trace.add_servers(server.address());
    trace.set_left_out(measured.all_steps() - measured.trace_size());
    trace.mutable_batches()->Swap(measured.mutable_trace());
  }
}

void Comparison::Watch(const Arm& arm, const Report& report, Window& window) {
  const bool opened = report.event() == Report::WINDOW_OPENED;
  if (opened) {
    testbed_.ScheduleFaults(FromNanos(report.clock_ns()));
  } else {
    testbed_.CancelFaults();
  }
  const bool link_on_servers =
      arm.trial.has_route() &&
      std::ranges::any_of(testbed_.site().servers, &ServerDescription::has_storage_link);
  Snapshot& snapshot = opened ? window.opened : window.closed;
  // They have energy counters of their own.
  const bool on_other_machines = arm.trial.has_route() && testbed_.HasServersElsewhere();
  snapshot = arm.observed.transport || link_on_servers || on_other_machines
                 ? testbed_.LookAtEverything()
                 : testbed_.LookAtThisHost();
  if (!arm.trial.has_route()) snapshot.link.reset();
  if (link_on_servers) snapshot.storage_link.reset();
}

void Comparison::ShowProgress(const std::string& name, uint64_t steps_done, uint64_t steps) const {
  size_t trials = 0;
  for (const Arm& arm : arms_)
    trials += scenario_.repeats() + StagesAlone(arm, 0).size() +
              (scenario_.repeats() - 1) * StagesAlone(arm, 1).size();
  const double of_trial =
      steps > 0 ? static_cast<double>(steps_done) / static_cast<double>(steps) : 0;
  progress_.Show(fmt::format("repeat {} of {}: {}, batch {}", repeat_ + 1, scenario_.repeats(),
                             name, steps_done + 1),
                 (trials_done_ + of_trial) / static_cast<double>(trials));
}

}  // namespace feedbench
