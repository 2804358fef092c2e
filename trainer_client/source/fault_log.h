#pragma once

#include <cstddef>
#include <optional>
#include <span>
#include <vector>

#include "common/clock.h"
#include "protos/trial.pb.h"

namespace feedbench::trainer_client {

// Notes waits for batches, and finds in them what a trial's faults did. It costs nothing in a trial
// that has none.
class FaultLog {
 public:
  explicit FaultLog(const Trial& trial) : faults_(trial.faults().begin(), trial.faults().end()) {}

  // The faults' times count from `origin`. Call it first.
  void Begin(Instant origin) { origin_ = origin; }

  // In the order of `ended`. A wait that was given up has no samples.
  void Add(Instant began, Instant ended, size_t samples);

  // The stage that a fault held up at some time between the two, if any.
  std::optional<StageSpan::Stage> Struck(Instant began, Instant ended) const;

  // Of the faults that began before the last wait ended.
  std::vector<FaultEffect> Effects() const;

 private:
  // Seconds from the origin. Waits that end close together are kept as one, the longest.
  struct Wait {
    double ended;
    double length;
    double samples;
  };

  // Those that ended from `begin` until `end`.
  std::span<const Wait> Between(double begin, double end) const;
  std::optional<double> Recovery(double from, double until, double usual_rate) const;

  std::vector<Fault> faults_;
  Instant origin_;
  std::vector<Wait> waits_;
  double merging_until_ = 0;
};

}  // namespace feedbench::trainer_client
