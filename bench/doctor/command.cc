#include "bench/doctor/command.h"

#include <algorithm>

#include "bench/doctor/findings.h"
#include "bench/scenario.h"
#include "common/program.h"
#include "common/text.h"

namespace feedbench {

Status DoctorCommand(const std::string& /*command*/, const Arguments& arguments) {
  ASSIGN_OR_RETURN(const Scenario scenario, ResolveScenario("run", arguments));
  const std::vector<Finding> findings = Diagnose(GatherHostFacts(scenario), scenario);
  RETURN_IF_ERROR(Print(RenderFindings(findings)));
  std::vector<std::string> broken;
  for (const Finding& finding : findings) {
    if (finding.effect == Finding::kBreaks) broken.push_back(finding.subject);
  }
  if (broken.empty()) return {};
  return Error(StatusCode::kFailedPrecondition, "a run cannot start; see the line{} on {}",
               broken.size() > 1 ? "s" : "", JoinWords(broken, "and"));
}

}  // namespace feedbench
