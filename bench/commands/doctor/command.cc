#include "bench/cli/command.h"

#include "bench/commands/doctor/findings.h"
#include "bench/commands/doctor/host_facts.h"
#include "bench/commands/run/run.h"
#include "bench/scenario/scenario.h"
#include "common/program.h"
#include "common/text.h"

namespace feedbench::bench::doctor {
namespace {

// Fails if a run with the same options could not start.
Status Execute(const Arguments& arguments) {
  ASSIGN_OR_RETURN(const Scenario scenario, ResolveScenario(arguments));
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

}  // namespace

Command Definition() {
  Syntax syntax{"doctor",
                "Says what will limit or break a run on this host, and what to do about it.",
                "feedbench doctor --data /data/train --server loader:50051"};
  syntax.options = run::ScenarioOptions();
  syntax.common = {"data", "server", "tls_ca", "token_file", "model", "device", "ranks"};
  return {syntax, Execute};
}

}  // namespace feedbench::bench::doctor
