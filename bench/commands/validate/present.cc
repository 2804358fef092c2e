#include "bench/commands/validate/present.h"

#include <algorithm>
#include <cmath>

#include "bench/commands/plan/plan.h"
#include "bench/commands/validate/judge.h"
#include "bench/document/cells.h"
#include "bench/document/table.h"
#include "bench/presentation/result_document.h"
#include "bench/result/run.h"
#include "common/text.h"
#include "common/units.h"

namespace feedbench::bench::validate {
namespace {

Row DrawRow(const DrawCheck& draw) {
  const double rate = draw.samples_per_second().median();
  const double other = draw.alternative_samples_per_second().median();
  std::string label = fmt::format("{}{}", draw.number(), draw.misses().empty() ? "" : "*");
  if (draw.data() != "given") label += fmt::format(" {}, {}", draw.data(), draw.store());
  return {Printable(label),
          !draw.has_planted()    ? kNotMeasured
          : draw.planted_binds() ? NameOf(draw.planted())
                                 : fmt::format("({})", NameOf(draw.planted())),
          rate > 0 ? NameOf(NamedBottleneck(draw)) : "failed",
          rate > 0 ? FormatNumber(rate) : kNotMeasured,
          other > 0 ? fmt::format("{:.2f}", rate / other) : kNotMeasured,
          draw.has_error() ? fmt::format("{:+.1f}%", 100 * draw.error()) : kNotMeasured};
}

// Empty if there is nothing wrong with it.
std::string DrawFindings(const DrawCheck& draw, bool predictions_missed) {
  const auto missed = [&](const char* kind) { return std::ranges::count(draw.misses(), kind) > 0; };
  const std::string rate = FormatNumber(draw.samples_per_second().median());
  std::vector<std::string> findings;
  if (missed("failed")) findings.push_back(draw.failure());
  if (missed("cause")) {
    findings.push_back(fmt::format(
        "it named {}{}", NameOf(NamedBottleneck(draw)),
        draw.planted_binds() ? fmt::format(" where {} was planted", NameOf(draw.planted())) : ""));
  }
  if ((missed("cause") || missed("defaults")) && draw.has_alternative_samples_per_second()) {
    findings.push_back(fmt::format("it gave {} samples/s, and {} with {}", rate,
                                   FormatNumber(draw.alternative_samples_per_second().median()),
                                   draw.alternative_settings().empty()
                                       ? "the defaults"
                                       : Join(draw.alternative_settings(), " ")));
  }
  if (predictions_missed && std::abs(draw.error()) > kMostP95Error) {
    findings.push_back(fmt::format("{} samples/s were predicted and {} measured",
                                   FormatNumber(draw.predicted_samples_per_second()), rate));
  }
  return Join(findings, "; ");
}

Table DrawTable(const Validation& validation) {
  std::vector<Row> rows = {{"draw", "planted", "named", "samples/s", "of other", "error"}};
  for (const DrawCheck& draw : validation.draws()) rows.push_back(DrawRow(draw));
  return {rows};
}

Table FaultScheduleTable(const Validation& validation) {
  std::vector<Row> rows = {{"outcome of faults", "schedules", "faults struck", "servers lost",
                            "store retries", "longest run"}};
  for (const char* outcome : {kSameDigest, kClearError, kOtherDigest, kHang, kUnclearError}) {
    double count = 0, faults = 0, struck = 0, losses = 0, retries = 0, longest = 0;
    for (const FaultCheck& schedule : validation.fault_schedules()) {
      if (schedule.outcome() != outcome) continue;
      ++count;
      faults += schedule.faults();
      struck += schedule.faults_struck();
      losses += schedule.server_losses();
      retries += schedule.store_retries();
      longest = std::max(longest, schedule.seconds());
    }
    if (count == 0) continue;
    rows.push_back({outcome, FormatCount(count),
                    fmt::format("{} of {}", FormatCount(struck), FormatCount(faults)),
                    FormatCount(losses), FormatCount(retries), FormatSeconds(longest)});
  }
  return {rows};
}

std::vector<std::string> ValidationMisses(const Result& result) {
  const Validation& validation = result.validation();
  const uint32_t seed = result.scenario().pipeline().seed();
  std::vector<std::string> misses;
  for (const DrawCheck& draw : validation.draws()) {
    const std::string findings = DrawFindings(draw, validation.p95_error() > kMostP95Error);
    const Run* run = FindRun(result, fmt::format("draw {}", draw.number()));
    if (findings.empty() || run == nullptr) continue;
    misses.push_back(fmt::format("draw {0} ({1}): {2}. To repeat it: --seed {3} --only-draws {0}",
                                 draw.number(), Join(run->settings(), " "), findings, seed));
  }
  for (const FaultCheck& schedule : validation.fault_schedules()) {
    if (Passed(schedule)) continue;
    misses.push_back(fmt::format(
        "fault schedule {0} ({1} {2}): {3}{4}. To repeat it: --seed {5} --only-schedules {0}",
        schedule.number(), schedule.data(), Join(schedule.settings(), " "), schedule.outcome(),
        schedule.has_error() ? ": " + schedule.error() : "", seed));
  }
  return misses;
}

}  // namespace

Document Present(const Result& result) {
  // The first results of `validate` have only predictions.
  if (!result.has_validation()) return plan::Present(result);
  Document document = ResultDocument(result, {});
  document.conditions.back() = fmt::format(
      "seed {}, {}device none, emulated links, steps and throttles",
      result.scenario().pipeline().seed(), result.has_dataset() ? "" : "generated data, ");
  document.Add("Draws", DrawTable(result.validation()));
  document.Add("Fault schedules", FaultScheduleTable(result.validation()));
  for (const std::string& miss : ValidationMisses(result)) document.Add({"missed", miss});
  return document;
}

}  // namespace feedbench::bench::validate
