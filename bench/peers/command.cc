#include "bench/peers/command.h"

#include <algorithm>

#include "bench/analysis/verdict.h"
#include "bench/measure.h"
#include "bench/outputs.h"
#include "bench/peers/preparation.h"
#include "bench/scenario.h"
#include "bench/sweep.h"
#include "common/text.h"

namespace feedbench {
namespace {

Status MeasurePoint(Scenario scenario, Result& result) {
  ASSIGN_OR_RETURN(const std::unique_ptr<Job> job,
                   Job::Join("run", scenario, /*heed_launcher=*/false));
  return MeasureAndJudge("peers", scenario, {*job}, result);
}

// The first point's result stands for all, but for its runs and its warnings.
void AddPoint(const SweepPoint& point, Result measured, Result& all) {
  for (Run& run : *measured.mutable_runs()) {
    if (point.settings.empty()) break;
    run.set_name(run.name() + " " + Join(point.settings, " "));
    run.mutable_settings()->Add(point.settings.begin(), point.settings.end());
  }
  if (all.runs().empty()) {
    all = std::move(measured);
    return;
  }
  all.mutable_runs()->MergeFrom(measured.runs());
  for (const Warning& warning : measured.warnings()) {
    if (std::ranges::count(all.warnings(), warning.code(), &Warning::code) == 0)
      *all.add_warnings() = warning;
  }
}

}  // namespace

Status PeersCommand(const std::string& command, const Arguments& arguments) {
  ASSIGN_OR_RETURN(const Scenario scenario, GatherScenario(command, arguments));
  ASSIGN_OR_RETURN(const Outputs outputs, Outputs::Parse(arguments));
  ASSIGN_OR_RETURN(std::vector<SweepPoint> points, SweepPoints(command, scenario));
  for (SweepPoint& point : points) {
    RETURN_IF_ERROR(CompleteScenario("run", point.scenario));
    RETURN_IF_ERROR(ResolvePeers(point.scenario));
  }
  RETURN_IF_ERROR(outputs.CheckWritable());

  Result result;
  Status status;
  for (size_t i = 0; i < points.size() && status.ok(); ++i) {
    if (points.size() > 1)
      Progress::Log(
          fmt::format("{} of {}: {}", i + 1, points.size(), Join(points[i].settings, " ")));
    Result measured;
    status = MeasurePoint(points[i].scenario, measured);
    AddPoint(points[i], std::move(measured), result);
  }
  if (result.runs().empty()) return status;
  result.set_partial(!status.ok());
  result.set_verdict(Verdict(result));
  status.Update(outputs.Publish(result));
  return status;
}

}  // namespace feedbench
