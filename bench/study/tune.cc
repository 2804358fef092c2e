#include <algorithm>
#include <array>
#include <utility>

#include "bench/analysis/bottleneck.h"
#include "bench/analysis/range.h"
#include "bench/experiment/experiment.h"
#include "bench/plan/tuning.h"
#include "bench/study/runner.h"
#include "bench/study/studies.h"
#include "common/interrupt.h"
#include "common/text.h"
#include "common/units.h"

namespace feedbench {
namespace {

constexpr double kUsualUtilization = 0.95;
// Of a target that is only the best rate that was seen.
constexpr double kConfirmed = 0.98;

class Tuner {
 public:
  Tuner(Scenario scenario, const TuneOptions& options)
      : base_(std::move(scenario)), options_(options) {}

  Status Run(Result& result) {
    const Status status = Search(result);
    runner_.Describe("tune", result);
    *result.mutable_scenario() = found_.value_or(base_);
    result.mutable_runs()->MergeFrom(attempts_);
    result.set_partial(!status.ok());
    result.set_verdict(status.ok() ? Verdict(result)
                                   : "This result is partial: the search had not ended.");
    RETURN_IF_ERROR(status);
    return tuning_.reached ? Status()
                           : FallShort(Shortfall::kMissed, "no settings that were tried reach " +
                                                               Figure(tuning_.target));
  }

 private:
  Status Search(Result& result) {
    RETURN_IF_ERROR(SetTask());
    ASSIGN_OR_RETURN(tuning_, options_.has_most_ranks()
                                  ? FindMostRanks(task_, options_.most_ranks())
                                  : FindCheapest(task_));
    while (true) {
      RETURN_IF_ERROR(Confirm(result));
      if (!tuning_.reached || Holds(result)) return {};
      if (tuning_.cheapest.ranks > 1) {
        tuning_.roomy.ranks = tuning_.cheapest.ranks - 1;
      } else if (tuning_.cheapest.Settings() == tuning_.roomy.Settings()) {
        tuning_.reached = !task_.rate && !task_.utilization;
        return {};
      }
      tuning_.cheapest = tuning_.roomy;
    }
  }

  // The search's single repeats may have been lucky.
  bool Holds(const Result& result) const {
    const double score = task_.ScoreOf(result.runs(1));
    return score >= (task_.rate || task_.utilization ? 1 : kConfirmed) * tuning_.target;
  }

  // What the user has set stays as it is. That includes a payload other than the default.
  Status SetTask() {
    if (base_.mode_size() > 1) return UsageError("tune takes one --mode");
    if (base_.mode().empty()) base_.add_mode("remote");
    const bool stepping = base_.step_seconds() > 0 || base_.has_model();
    if (options_.has_most_ranks() &&
        (!stepping || options_.has_target_rate() || base_.has_ranks())) {
      return UsageError(
          "--most-ranks needs --step or --model, and takes no --ranks or --target-rate");
    }
    if (options_.has_target_rate()) {
      task_.rate = options_.target_rate();
    } else if (stepping) {
      task_.utilization = base_.min_utilization() > 0 ? base_.min_utilization() : kUsualUtilization;
    }
    task_.attempt = [this](const Knobs& knobs) { return Attempt(knobs); };
    if (options_.has_most_ranks()) return {};

    // Only a run shows whether there is anything to decode, and on how many threads.
    ASSIGN_OR_RETURN(const Result first, Measure({base_.payload()}));
    first_ = first.runs(0);
    const bool decodes = !first.dataset().opaque();
    task_.payloads = {base_.payload()};
    if (decodes && base_.payload() == "uint8") task_.payloads.emplace_back("float32");
    if (decodes && base_.payload() == "uint8" && base_.mode(0) == "remote")
      task_.payloads.emplace_back("encoded");
    if (decodes && !base_.has_workers() && !base_.has_server_workers())
      task_.workers = std::max(first.scenario().workers(), first.scenario().server_workers());
    task_.connections = base_.mode(0) == "remote" && !base_.has_connections();
    task_.prefetch = !base_.has_prefetch();
    return {};
  }

  StatusOr<Result> Measure(const Knobs& knobs) {
    ASSIGN_OR_RETURN(const Scenario scenario, WithSettings(base_, knobs.Settings()));
    runner_.Announce(knobs.Settings().empty() ? "the defaults" : Join(knobs.Settings(), " "),
                     runner_.measured(), 0);
    return runner_.MeasureOnce(scenario);
  }

  StatusOr<feedbench::Run> Attempt(const Knobs& knobs) {
    if (!first_) {
      ASSIGN_OR_RETURN(const Result measured, Measure(knobs));
      first_ = measured.runs(0);
    }
    Result one;
    *one.add_runs() = *std::exchange(first_, std::nullopt);
    const std::string name = fmt::format("try {}", attempts_.size() + 1);
    return *attempts_.Add() = Labelled(PoolRun({one}), name, knobs);
  }

  static feedbench::Run Labelled(feedbench::Run run, const std::string& name, const Knobs& knobs) {
    run.set_name(name);
    for (const std::string& setting : knobs.Settings()) run.add_settings(setting);
    return run;
  }

  // The defaults and what was found, interleaved.
  Status Confirm(Result& result) {
    const std::array<Knobs, 2> both = {Knobs(), tuning_.cheapest};
    std::array<std::vector<Result>, 2> repeats;
    for (size_t trial = 0; trial < size_t{2} * base_.repeats(); ++trial) {
      const size_t which = BackAndForth(trial, 2);
      ASSIGN_OR_RETURN(repeats[which].emplace_back(), Measure(both[which]));
    }
    result.clear_runs();
    *result.add_runs() = Labelled(PoolRun(repeats[0]), "defaults", both[0]);
    *result.add_runs() = Labelled(PoolRun(repeats[1]), "tuned", both[1]);
    found_ = repeats[1].front().scenario();
    found_->set_repeats(base_.repeats());
    return {};
  }

  std::string Figure(double score) const {
    return task_.utilization ? fmt::format("{:.1f}% utilisation", 100 * score)
                             : FormatNumber(score) + " samples/s";
  }

  std::string Verdict(const Result& result) const {
    const feedbench::Run& defaults = result.runs(0);
    const feedbench::Run& tuned = result.runs(1);
    const std::string lead =
        !tuning_.reached ? fmt::format("Nothing reaches {}, since {} is the limit. The nearest is",
                                       Figure(tuning_.target), tuned.bottleneck())
        : options_.has_most_ranks()
            ? fmt::format(
                  "The most ranks that hold {}{} are", Figure(tuning_.target),
                  tuning_.cheapest.ranks == options_.most_ranks() ? ", of those allowed," : "")
        : task_.rate || task_.utilization
            ? fmt::format("The cheapest settings that reach {} are", Figure(tuning_.target))
            : "The cheapest settings that match the best rate are";
    return fmt::format("{} {}, at {}. The defaults give {}{}. That took {}.", lead,
                       AsCommandLine(tuning_.cheapest.Settings()), Figure(task_.ScoreOf(tuned)),
                       Figure(task_.ScoreOf(defaults)),
                       options_.has_most_ranks() ? " on one rank" : "",
                       Counted(static_cast<double>(runner_.measured()), "run"));
  }

  Scenario base_;
  const TuneOptions& options_;
  Runner runner_;
  TuningTask task_;
  // Measured, and not yet asked for by the search.
  std::optional<feedbench::Run> first_;
  google::protobuf::RepeatedPtrField<feedbench::Run> attempts_;
  Tuning tuning_;
  std::optional<Scenario> found_;
};

}  // namespace

Status TuneSettings(Scenario scenario, const TuneOptions& options, Result& result) {
  CatchInterrupts();
  return Tuner(std::move(scenario), options).Run(result);
}

}  // namespace feedbench
