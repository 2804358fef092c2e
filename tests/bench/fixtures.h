#pragma once

#include <string>

#include "bench/commands/run/run.h"
#include "bench/scenario/sweep.h"
#include "common/text.h"
#include "tests/fixtures.h"

namespace feedbench::bench {

// As `feedbench run` judges it, whether or not that has been done before.
inline Result Judged(Result result) {
  for (Run& run : *result.mutable_runs()) run.clear_also_limiting();
  result.clear_warnings();
  if (result.hosts().empty()) result.add_hosts();
  run::Judge(result);
  return result;
}

inline std::string Verdict(const Result& result) { return Judged(result).verdict(); }

// From such as "device=cpu ranks=2", without the defaults.
inline Scenario ScenarioOf(std::string_view settings) {
  std::vector<std::string> words;
  for (const std::string_view word : Split(settings, ' ')) {
    if (!word.empty()) words.emplace_back(word);
  }
  Scenario scenario;
  EXPECT_EQ(ApplySettings(AsAssignments(words), scenario), Status());
  return scenario;
}

}  // namespace feedbench::bench
