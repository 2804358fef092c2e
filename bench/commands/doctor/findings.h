// What a host's facts mean for a run. Pure functions.

#pragma once

#include <string>
#include <vector>

#include "bench/commands/doctor/host_facts.h"

namespace feedbench::bench::doctor {

struct Finding {
  enum Effect { kNone, kLimits, kBreaks };

  std::string subject;
  std::string fact;
  Effect effect = kNone;
  // Whole sentences. Only one with an effect has any.
  std::string remedy;
};

// For a run of that scenario.
std::vector<Finding> Diagnose(const HostFacts& facts, const Scenario& scenario);

// A line or two for each, and then whether a run can start.
std::string RenderFindings(const std::vector<Finding>& findings);

}  // namespace feedbench::bench::doctor
