#include <algorithm>
#include <array>
#include <cstdlib>
#include <ctime>
#include <numeric>

#include <fmt/chrono.h>

#include "bench/scenario.h"
#include "bench/study/runner.h"
#include "bench/study/studies.h"
#include "bench/validate/draw_checker.h"
#include "bench/validate/fault_campaign.h"
#include "bench/validate/judge.h"
#include "common/interrupt.h"
#include "common/text.h"
#include "common/units.h"

namespace feedbench {
namespace {

constexpr uint32_t kUsualDraws = 20;
constexpr uint32_t kUsualFaultSchedules = 50;
// With its share of the calibrations and the second looks, at a duration of a second.
constexpr double kSecondsForADraw = 35;
constexpr double kSecondsForASchedule = 2.4;

constexpr auto kDrawnSettings = std::to_array<std::string_view>(
    {"step", "step_deviation", "model", "link", "storage_link", "throttle", "copy_rate", "ranks",
     "epochs", "payload", "server_count", "prefetch", "connections", "reads_in_flight",
     "read_ahead_bytes"});

// Those of the settings that an option or the scenario file gave.
std::vector<std::string> GivenKeys(const Scenario& scenario,
                                   const std::vector<Assignment>& options) {
  Scenario presets;
  ApplyPresets(presets);
  ApplyOwnPresets("validate", presets);
  std::vector<std::string> keys = DifferingKeys(presets, scenario);
  for (const Assignment& option : options) keys.push_back(option.key);
  return keys;
}

// What every draw starts from.
StatusOr<Scenario> BaseOfDraws(Scenario scenario, const std::vector<std::string>& given) {
  for (const std::string& key : given) {
    if (std::ranges::count(kDrawnSettings, key) > 0)
      return UsageError("validate chooses {} itself\nLeave it out.", key);
  }
  if (std::ranges::count(given, "duration") == 0) scenario.set_duration_seconds(1);
  if (std::ranges::count(given, "repeats") == 0) scenario.set_repeats(1);
  scenario.set_device("none");
  Scenario completed = scenario;
  RETURN_IF_ERROR(CompleteScenario("run", completed));
  return scenario;
}

// Those that are named, or else from 1 to `count`.
std::vector<uint32_t> NumbersToRun(google::protobuf::RepeatedField<uint32_t> named,
                                   uint32_t count) {
  SortUnique(named);
  if (!named.empty()) return {named.begin(), named.end()};
  std::vector<uint32_t> numbers(count);
  std::iota(numbers.begin(), numbers.end(), 1);
  return numbers;
}

void AnnounceValidation(const Scenario& base, size_t draws, size_t schedules) {
  const double draw_seconds =
      kSecondsForADraw * base.repeats() * std::max(base.duration_seconds(), 0.5);
  const size_t rounds = schedules == 0 ? 0 : 2 + schedules / validate::SchedulesAtOnce();
  Progress::Log(fmt::format("{} and {} should take about {}, and longer if there are misses",
                            Counted(static_cast<double>(draws), "draw"),
                            Counted(static_cast<double>(schedules), "fault schedule"),
                            FormatWait(draw_seconds * static_cast<double>(draws) +
                                       kSecondsForASchedule * static_cast<double>(rounds))));
}

Status CheckDraws(validate::DrawChecker checker, const std::vector<uint32_t>& numbers,
                  Result& result) {
  const Instant began = Now();
  double done = 0;
  for (const uint32_t number : numbers) {
    RETURN_IF_ERROR(checker.Check(number, result));
    const DrawCheck& draw = *result.validation().draws().rbegin();
    const std::vector<std::string> misses(draw.misses().begin(), draw.misses().end());
    ++done;
    const double left =
        ToSeconds(Now() - began) / done * (static_cast<double>(numbers.size()) - done);
    Progress::Log(fmt::format("draw {}: {}, {}{}{}", number, draw.data(), draw.store(),
                              misses.empty() ? "" : ", MISS: " + Join(misses, ", "),
                              left > 0 ? fmt::format(" (about {} left)", FormatWait(left)) : ""));
  }
  return {};
}

// libcurl would send requests for our own store to a proxy that the environment names.
void ExemptLoopbackFromProxies() {
  const std::string exempt = Environment("no_proxy").value_or(Environment("NO_PROXY").value_or(""));
  if (exempt != "*") setenv("no_proxy", ("127.0.0.1," + exempt).c_str(), /*replace=*/1);
}

void DescribeValidation(const Runner& runner, const Scenario& base, Result& result) {
  const std::string started_at = result.started_at();
  runner.Describe("validate", result);
  result.set_started_at(started_at);
  *result.mutable_scenario() = base;
  if (!validate::HasOwnData(base)) result.clear_dataset();
  // The others are about single draws, which are short and share a host on purpose.
  auto& warnings = *result.mutable_warnings();
  warnings.erase(std::remove_if(warnings.begin(), warnings.end(),
                                [](const Warning& warning) {
                                  return warning.code() != "unoptimized_build" &&
                                         warning.code() != "other_load";
                                }),
                 warnings.end());
}

}  // namespace

Status Validate(const Scenario& scenario, const std::vector<Assignment>& scenario_options,
                const ValidateOptions& options, Result& result) {
  const std::vector<std::string> given = GivenKeys(scenario, scenario_options);
  ASSIGN_OR_RETURN(const Scenario base, BaseOfDraws(scenario, given));
  const bool usual = options.draws() + options.fault_schedules() == 0 &&
                     options.only_draws().empty() && options.only_schedules().empty();
  const std::vector<uint32_t> draws = NumbersToRun(
      options.only_draws(), usual && !options.has_draws() ? kUsualDraws : options.draws());
  const std::vector<uint32_t> schedules = NumbersToRun(
      options.only_schedules(),
      usual && !options.has_fault_schedules() ? kUsualFaultSchedules : options.fault_schedules());
  if (draws.empty() && schedules.empty())
    return UsageError("with no draws and no fault schedules there is nothing to check");

  ExemptLoopbackFromProxies();
  CatchInterrupts();
  result.set_started_at(fmt::format("{:%FT%TZ}", fmt::gmtime(std::time(nullptr))));
  AnnounceValidation(base, draws.size(), schedules.size());
  ASSIGN_OR_RETURN(const std::unique_ptr<validate::LoopbackStore> store,
                   validate::LoopbackStore::Start(base.seed()));
  Runner runner;
  const bool batch_given = std::ranges::count(given, "batch_size") > 0;
  Status status = CheckDraws({base, batch_given, *store, runner}, draws, result);
  if (status.ok()) status = validate::RunFaultCampaign(base.seed(), schedules, *store, result);

  DescribeValidation(runner, base, result);
  result.set_partial(!status.ok());
  const bool met = validate::JudgeValidation(*result.mutable_validation());
  result.set_verdict(validate::ValidationVerdict(result.validation()));
  if (!met) status.Update(FallShort(Shortfall::kMissed, "a target of validate was missed"));
  return status;
}

}  // namespace feedbench
