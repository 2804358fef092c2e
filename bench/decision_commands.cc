#include "bench/decision_commands.h"

#include <filesystem>

#include "bench/analysis/bottleneck.h"
#include "bench/analysis/diff.h"
#include "bench/analysis/input_warnings.h"
#include "bench/analysis/training.h"
#include "bench/outputs.h"
#include "bench/plan/plan.h"
#include "bench/plan/plan_verdict.h"
#include "bench/report/decision_text.h"
#include "bench/report/export.h"
#include "bench/report/json.h"
#include "bench/report/page.h"
#include "bench/result_file.h"
#include "bench/scenario.h"
#include "bench/study/runner.h"
#include "bench/study/studies.h"
#include "common/text.h"

namespace feedbench {
namespace {

StatusOr<Calibration> Calibrate(const std::string& path, const Result& measured,
                                const PlanOptions& options) {
  StatusOr<Calibration> calibration = Calibration::Of(measured);
  RETURN_IF_ERROR(Annotate(calibration.status(), Printable(path)));
  for (const std::string& limits : options.limits()) {
    ASSIGN_OR_RETURN(const Result result, LoadResult(limits));
    RETURN_IF_ERROR(Annotate(calibration->AddLimits(result), "--limits " + limits));
  }
  if (options.baseline().empty()) return calibration;
  ASSIGN_OR_RETURN(const Result result, LoadResult(options.baseline()));
  RETURN_IF_ERROR(Annotate(calibration->AddBaseline(result), "--baseline " + options.baseline()));
  return calibration;
}

Status CheckPlanOptions(const PlanOptions& options, const Scenario& scenario,
                        const Calibration& calibration, bool links_given) {
  if (!options.has_gpus() && (options.has_gpu_node() || options.has_loader_node() ||
                              options.has_request_price() || options.has_transfer_price())) {
    return UsageError("nodes and prices need --gpus");
  }
  if (options.has_gpus() &&
      (scenario.link().has_rate_bytes_per_second() ||
       scenario.storage_link().has_rate_bytes_per_second()) &&
      links_given) {
    return UsageError(
        "with --gpus, links belong to the nodes\nPass link=RATE in --gpu-node and --loader-node, "
        "and only rtt in --link.");
  }
  if (!options.verify()) return {};
  if (scenario.data().empty() && (HasMode(scenario, "local") || scenario.server().empty())) {
    return UsageError(
        "--verify can only use the result's own server, since this host did not have the data");
  }
  if (options.has_gpus() || !options.baseline().empty() ||
      (calibration.server && scenario.server().empty() && HasMode(scenario, "remote"))) {
    return UsageError(
        "--verify runs on the hosts that there are, so it takes no --gpus, no --baseline and no "
        "more servers than --server names");
  }
  return {};
}

Status Verify(const Calibration& calibration, Result& plan) {
  Scenario scenario = plan.scenario();
  scenario.set_isolate(false);
  ASSIGN_OR_RETURN(const Result measured, Runner().Measure(scenario));
  if (measured.dataset().fingerprint() != plan.dataset().fingerprint()) {
    return Error(StatusCode::kFailedPrecondition,
                 "the data is not what the result was measured on");
  }
  for (Run& run : *plan.mutable_runs()) Score(*FindRun(measured, run.name()), 1, run);
  for (const Warning& warning : InputWarnings(measured, "the run that verified it"))
    *plan.add_warnings() = warning;
  plan.set_verdict(PlanVerdict(plan, calibration));
  return {};
}

Status Study(const std::string& command, const Scenario& scenario, const Arguments& arguments,
             Result& result) {
  if (command == "validate") {
    ASSIGN_OR_RETURN(const ValidateOptions options, arguments.Get<ValidateOptions>());
    return Validate(scenario, arguments.For(scenario), options, result);
  }
  if (command == "tune") {
    ASSIGN_OR_RETURN(const TuneOptions options, arguments.Get<TuneOptions>());
    return TuneSettings(scenario, options, result);
  }
  ASSIGN_OR_RETURN(const SweepOptions options, arguments.Get<SweepOptions>());
  return SweepGrid(scenario, options, result);
}

}  // namespace

Status PlanCommand(const std::string& /*command*/, const Arguments& arguments) {
  if (arguments.files().size() != 1)
    return UsageError("plan takes one result of `feedbench run --json`");
  ASSIGN_OR_RETURN(const PlanOptions options, arguments.Get<PlanOptions>());
  ASSIGN_OR_RETURN(const Outputs outputs, Outputs::Parse(arguments));
  std::vector<std::string> inputs = {arguments.files().front(), options.baseline()};
  inputs.insert(inputs.end(), options.limits().begin(), options.limits().end());
  RETURN_IF_ERROR(outputs.CheckWritable(inputs));
  ASSIGN_OR_RETURN(const Result measured, LoadResult(inputs.front()));
  ASSIGN_OR_RETURN(const Calibration calibration, Calibrate(inputs.front(), measured, options));
  const std::vector<Assignment> changes = arguments.For(Scenario());
  ASSIGN_OR_RETURN(const Scenario scenario, Amend(calibration, changes));
  RETURN_IF_ERROR(CheckPlanOptions(options, scenario, calibration,
                                   Gives(changes, "link") || Gives(changes, "storage_link")));
  ASSIGN_OR_RETURN(Result plan, Plan(measured, calibration, scenario, options));
  Status status = options.verify() ? Annotate(Verify(calibration, plan), "verifying") : Status();
  status.Update(outputs.Publish(plan));
  if (Gives(changes, "min_utilization")) status.Update(CheckThresholds(plan));
  return status;
}

Status StudyCommand(const std::string& command, const Arguments& arguments) {
  ASSIGN_OR_RETURN(const Scenario scenario, GatherScenario(command, arguments));
  ASSIGN_OR_RETURN(const Outputs outputs, Outputs::Parse(arguments));
  RETURN_IF_ERROR(outputs.CheckWritable());
  Result result;
  Status status = Study(command, scenario, arguments, result);
  if (result.runs().empty()) return status;
  status.Update(outputs.Publish(result));
  if (command == "sweep") status.Update(CheckThresholds(result));
  return status;
}

Status CompareCommand(const std::string& /*command*/, const Arguments& arguments) {
  if (arguments.files().size() < 2)
    return UsageError("compare takes one or more baselines, and then the new result");
  ASSIGN_OR_RETURN(const CompareOptions options, arguments.Get<CompareOptions>());
  ASSIGN_OR_RETURN(const Outputs outputs, Outputs::Parse(arguments));
  RETURN_IF_ERROR(outputs.CheckWritable(arguments.files()));
  std::vector<Result> baselines;
  for (const std::string& path : arguments.files()) {
    ASSIGN_OR_RETURN(baselines.emplace_back(), LoadResult(path));
  }
  const Result candidate = std::move(baselines.back());
  baselines.pop_back();
  const Diff diff = CompareResults(baselines, candidate, options.threshold());
  RETURN_IF_ERROR(
      Outputs::Publish({{outputs.options().json(), [&] { return RenderJson(diff); }},
                        {outputs.options().markdown(), [&] { return RenderMarkdown(diff); }}},
                       RenderDiff(diff)));
  if (diff.outcome() == "pass") return {};
  return diff.outcome() == "regression"
             ? FallShort(Shortfall::kMissed, "a rate has regressed")
             : FallShort(Shortfall::kInconclusive, "the comparison is inconclusive");
}

Status ReportCommand(const std::string& /*command*/, const Arguments& arguments) {
  if (arguments.files().empty()) return UsageError("report takes one or more results");
  ASSIGN_OR_RETURN(Outputs outputs, Outputs::Parse(arguments));
  outputs.DefaultToPage("report.html");
  RETURN_IF_ERROR(outputs.CheckWritable(arguments.files()));
  std::vector<NamedResult> results;
  for (const std::string& path : arguments.files()) {
    ASSIGN_OR_RETURN(Result result, LoadResult(path));
    results.push_back(
        {Printable(std::filesystem::path(path).filename().native()), std::move(result)});
  }
  const OutputOptions& to = outputs.options();
  return Outputs::Publish({{to.html(), [&] { return RenderPage(results); }},
                           {to.csv(), [&] { return RenderCsv(results); }},
                           {to.markdown(), [&] { return RenderMarkdown(results); }}},
                          fmt::format("wrote {}\n", JoinWords(outputs.Paths(), "and")));
}

}  // namespace feedbench
