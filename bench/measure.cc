#include "bench/measure.h"

#include <algorithm>
#include <array>

#include "bench/analysis/bottleneck.h"
#include "bench/analysis/knee.h"
#include "bench/analysis/saturation.h"
#include "bench/analysis/transport.h"
#include "bench/analysis/verdict.h"
#include "bench/analysis/warnings.h"
#include "bench/plan/advice.h"

namespace feedbench {
namespace {

struct Method {
  std::string_view command;
  Status (*measure)(Scenario, const Occasion&, Result&);
  void (*judge)(Result&);
};

void JudgeLoading(Result& result) {
  NameBottlenecks(result);
  if (std::optional<Advice> advice = Advise(result)) *result.mutable_advice() = *std::move(advice);
}

constexpr std::array<Method, 5> kMethods = {{
    {"run", CompareLoading, JudgeLoading},
    {"peers", ComparePeers, NameBottlenecks},
    {"net", CompareTransports, NameLimits},
    {"stress", StressServers, MarkKnee},
    {"storage", SweepStorage, MarkSaturation},
}};

}  // namespace

Status MeasureAndJudge(std::string_view command, const Scenario& scenario, const Occasion& occasion,
                       Result& result) {
  const Method& method = *std::ranges::find(kMethods, command, &Method::command);
  Status status = occasion.job.Settle(method.measure(scenario, occasion, result));
  if (result.runs().empty() || !occasion.job.reports()) return status;
  method.judge(result);
  result.set_verdict(Verdict(result));
  for (Warning& warning : Warnings(result)) *result.add_warnings() = std::move(warning);
  return status;
}

}  // namespace feedbench
