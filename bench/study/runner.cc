#include "bench/study/runner.h"

#include <algorithm>

#include "bench/analysis/delivery.h"
#include "bench/analysis/figures.h"
#include "bench/measure.h"
#include "bench/result_file.h"
#include "bench/scenario.h"
#include "bench/sweep.h"
#include "common/interrupt.h"
#include "common/machine.h"
#include "common/text.h"
#include "common/units.h"

namespace feedbench {

StatusOr<Result> Runner::Measure(const Scenario& scenario) {
  // More than the trials of any one call.
  constexpr uint64_t kEpochsApart = 1 << 14;
  RETURN_IF_ERROR(CheckInterrupt());
  const Instant began = Now();
  Scenario seated = scenario;
  ASSIGN_OR_RETURN(const std::unique_ptr<Job> job,
                   Job::Join("run", seated, /*heed_launcher=*/false));
  Result result;
  const Status status = MeasureAndJudge("run", seated, {*job, kEpochsApart * measured_++}, result);
  spent_ += Now() - began;
  RETURN_IF_ERROR(status);
  RETURN_IF_ERROR(CheckDelivery(result));
  Note(result);
  return result;
}

StatusOr<Result> Runner::MeasureOnce(Scenario scenario) {
  scenario.set_repeats(1);
  return Measure(scenario);
}

void Runner::Announce(const std::string& what, size_t done, size_t total) const {
  const double left = measured_ > 0 ? ToSeconds(spent_) / static_cast<double>(measured_) *
                                          static_cast<double>(total - done)
                                    : 0;
  const std::string time =
      left < 90 ? fmt::format("{:.0f} s", left) : fmt::format("{:.0f} min", left / 60);
  Progress::Log(
      fmt::format("run {}{}: {}{}", done + 1, total > 0 ? fmt::format(" of {}", total) : "", what,
                  total > 0 && measured_ > 0 ? fmt::format(" (about {} left)", time) : ""));
}

void Runner::Describe(const std::string& command, Result& study) const {
  study.MergeFrom(notes_);
  study.set_format_version(kResultVersion);
  study.set_command(command);
  if (study.hosts().empty()) *study.add_hosts() = DescribeHost("trainer");
}

void Runner::Note(const Result& result) {
  if (result.hosts_size() > notes_.hosts_size()) *notes_.mutable_hosts() = result.hosts();
  if (!notes_.has_dataset()) {
    notes_.set_started_at(result.started_at());
    *notes_.mutable_dataset() = result.dataset();
  }
  for (const Warning& warning : result.warnings()) {
    if (std::ranges::count(notes_.warnings(), warning.code(), &Warning::code) == 0)
      *notes_.add_warnings() = warning;
  }
}

StatusOr<Scenario> WithSettings(Scenario base, const std::vector<std::string>& settings) {
  base.clear_sweep();
  RETURN_IF_ERROR(ApplySettings(AsAssignments(settings), base));
  RETURN_IF_ERROR(CompleteScenario("run", base));
  return base;
}

Run PoolRun(const std::vector<Result>& repeats, int place) {
  std::vector<Run> runs;
  runs.reserve(repeats.size());
  for (const Result& repeat : repeats) runs.push_back(repeat.runs(place));
  Run pooled = PoolRepeats(std::move(runs));
  // A study has too many runs for these.
  pooled.clear_timeline();
  pooled.clear_usage();
  return pooled;
}

std::string AsCommandLine(const std::vector<std::string>& settings) {
  std::vector<std::string> words;
  for (Assignment& given : AsAssignments(settings)) {
    std::ranges::replace(given.key, '_', '-');
    words.push_back(fmt::format("--{} {}", given.key, given.values.front()));
  }
  return Join(words, " ");
}

}  // namespace feedbench
