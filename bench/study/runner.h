// Studies are many runs of one scenario, each with some other settings.

#pragma once

#include <string>
#include <vector>

#include "common/progress.h"
#include "common/status.h"
#include "protos/result.pb.h"

namespace feedbench {

class Runner {
 public:
  // As `feedbench run` would measure and judge it by itself, but from an epoch that no earlier call
  // has read. The scenario must be resolved. A delivery fault is a failure.
  StatusOr<Result> Measure(const Scenario& scenario);
  // With one repeat.
  StatusOr<Result> MeasureOnce(Scenario scenario);

  // Says what comes next, and how long the rest should take at the pace so far. `total` is 0 if it
  // is not known.
  void Announce(const std::string& what, size_t done, size_t total) const;

  // Stamps a study's result, and gives it the first run's hosts and data and each kind of warning
  // that any had. It has none of them if nothing was measured.
  void Describe(const std::string& command, Result& study) const;
  // For a result that was measured earlier.
  void Note(const Result& result);

  uint64_t measured() const { return measured_; }

 private:
  uint64_t measured_ = 0;
  Duration spent_{};
  Result notes_;
};

// `base` with each KEY=VALUE, resolved for `run`.
StatusOr<Scenario> WithSettings(Scenario base, const std::vector<std::string>& settings);

// One run of those at `place` in each of these repeats, without its timeline and usage.
Run PoolRun(const std::vector<Result>& repeats, int place = 0);

// Such as "--workers 2 --payload uint8".
std::string AsCommandLine(const std::vector<std::string>& settings);

}  // namespace feedbench
