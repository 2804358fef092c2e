#include <algorithm>
#include <filesystem>

#include "bench/analysis/bottleneck.h"
#include "bench/analysis/range.h"
#include "bench/experiment/experiment.h"
#include "bench/study/runner.h"
#include "bench/study/studies.h"
#include "bench/sweep.h"
#include "common/file.h"
#include "common/interrupt.h"
#include "common/machine.h"
#include "common/text.h"
#include "common/units.h"
#include "pipeline/random.h"

namespace feedbench {
namespace {

// The repeats of one sweep, which is known by its scenario and by where it was started.
class Journal {
 public:
  explicit Journal(const Scenario& scenario) {
    std::error_code error;
    const std::string identity =
        fmt::format("{}\n{}\n{}", Version(), std::filesystem::current_path(error).native(),
                    scenario.SerializeAsString());
    if (const StatusOr<std::filesystem::path> cache = CacheFolder(); cache.ok())
      folder_ = *cache / "sweeps" / fmt::format("{:016x}", HashText(identity));
  }

  std::optional<Result> Find(size_t trial) const {
    const StatusOr<std::string> bytes = ReadFile(folder_ / std::to_string(trial), kMostEntryBytes);
    Result result;
    return !folder_.empty() && bytes.ok() && result.ParseFromString(*bytes) &&
                   !result.runs().empty()
               ? std::optional(result)
               : std::nullopt;
  }

  // One that cannot be kept costs only time.
  void Keep(size_t trial, const Result& result) const {
    if (folder_.empty() || !CreateFolder(folder_).ok()) return;
    WriteFile(folder_ / std::to_string(trial), AsBytes(result.SerializeAsString())).IgnoreError();
  }

  void Discard() const {
    std::error_code error;
    if (!folder_.empty()) std::filesystem::remove_all(folder_, error);
  }

 private:
  static constexpr size_t kMostEntryBytes = 256 << 20;

  std::filesystem::path folder_;
};

struct GridPoint {
  std::vector<std::string> settings;
  std::vector<Result> repeats;
  Status failure;
};

void AddRows(const GridPoint& point, Result& result) {
  const auto add = [&](Run run, const std::string& mode) {
    run.set_name(Join(point.settings, " ").insert(0, mode.empty() ? "" : mode + " "));
    run.mutable_settings()->Add(point.settings.begin(), point.settings.end());
    *result.add_runs() = std::move(run);
  };
  if (!point.failure.ok()) {
    Run failed;
    failed.set_failure(std::string(FirstLine(Message(point.failure))));
    return add(failed, "");
  }
  for (int place = 0; !point.repeats.empty() && place < point.repeats.front().runs_size();
       ++place) {
    add(PoolRun(point.repeats, place), point.repeats.front().runs(place).name());
  }
}

std::string GridVerdict(const Result& result) {
  const Run& best = *std::ranges::max_element(result.runs(), {}, SampleRate);
  std::vector<std::string> sentences;
  if (result.partial())
    sentences.emplace_back("This result is partial: the same command goes on from here.");
  if (SampleRate(best) > 0) {
    const auto tied = std::ranges::count_if(result.runs(), [&](const Run& run) {
      return &run != &best && SampleRate(run) >= 0.9 * SampleRate(best) &&
             !BeyondNoise(run.samples_per_second(), best.samples_per_second());
    });
    sentences.push_back(fmt::format("The fastest is {}, at {} samples/s, where {} is the limit.",
                                    best.name(), FormatNumber(SampleRate(best)),
                                    best.bottleneck()));
    if (tied > 0)
      sentences.push_back(fmt::format("The repeats cannot tell it from {}.",
                                      Counted(static_cast<double>(tied), "other")));
  }
  if (const auto failed = std::ranges::count_if(result.runs(), &Run::has_failure); failed > 0) {
    sentences.push_back(Counted(static_cast<double>(failed), "point") + " failed.");
  }
  return sentences.empty() ? "Too short to measure." : Join(sentences, " ");
}

StatusOr<Result> MeasurePoint(const Scenario& scenario, const GridPoint& point, Runner& runner) {
  ASSIGN_OR_RETURN(const Scenario resolved, WithSettings(scenario, point.settings));
  return runner.MeasureOnce(resolved);
}

}  // namespace

Status SweepGrid(const Scenario& scenario, const SweepOptions& options, Result& result) {
  if (scenario.sweep().empty())
    return UsageError(
        "nothing is swept\nGive a list, such as --workers 1,2,4 or --sweep link.rtt=1ms/17ms.");
  ASSIGN_OR_RETURN(const std::vector<SweepPoint> grid, SweepPoints("sweep", scenario));
  std::vector<GridPoint> points;
  points.reserve(grid.size());
  for (const SweepPoint& point : grid) points.push_back({point.settings});
  const Journal journal(scenario);
  if (options.restart()) journal.Discard();
  CatchInterrupts();

  Runner runner;
  size_t resumed = 0;
  const size_t trials = points.size() * scenario.repeats();
  for (size_t trial = 0; trial < trials && CheckInterrupt().ok(); ++trial) {
    GridPoint& point = points[BackAndForth(trial, points.size())];
    if (!point.failure.ok()) continue;
    if (std::optional<Result> earlier = journal.Find(trial)) {
      runner.Note(point.repeats.emplace_back(*std::move(earlier)));
      ++resumed;
      continue;
    }
    runner.Announce(Join(point.settings, " "), trial, trials);
    const StatusOr<Result> measured = MeasurePoint(scenario, point, runner);
    if (measured.ok()) journal.Keep(trial, point.repeats.emplace_back(*measured));
    if (CheckInterrupt().ok()) point.failure = measured.status();
  }

  runner.Describe("sweep", result);
  *result.mutable_scenario() = scenario;
  result.set_partial(!CheckInterrupt().ok());
  for (const GridPoint& point : points) AddRows(point, result);
  if (resumed > 0) {
    Warning& warning = *result.add_warnings();
    warning.set_code("resumed");
    warning.set_evidence(fmt::format("{} of {} runs are from an interrupted sweep of {}", resumed,
                                     trials, result.started_at()));
    warning.set_remedy("To measure all afresh, pass --restart.");
  }
  if (!result.runs().empty()) result.set_verdict(GridVerdict(result));
  RETURN_IF_ERROR(CheckInterrupt());
  journal.Discard();
  return std::ranges::all_of(result.runs(), &Run::has_failure)
             ? Annotate(points.front().failure, "every point failed")
             : Status();
}

}  // namespace feedbench
