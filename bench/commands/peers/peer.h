#pragma once

#include <string>
#include <vector>

#include "bench/harness/comparison.h"
#include "bench/harness/summary/summary.h"
#include "bench/harness/testbed.h"
#include "bench/harness/trainers.h"

namespace feedbench::bench::peers {

// Another loader, which runs in new processes for each trial. What goes wrong with it goes into its
// row, and makes it unusable.
class Peer final : public OtherLoader {
 public:
  // `trial` has its task. The testbed must outlive every call.
  Peer(Trial trial, Duration patience, const Testbed& testbed);

  // Installs it in `environments` unless `python` names an interpreter, has it convert the data,
  // and checks its pixels.
  void Prepare(std::string python, const std::string& environments, const Trial& dealt,
               const Trainers::Watcher& watch);

  Status Measure(const std::vector<Trial>& trials, const Trainers::Watcher& watch,
                 std::vector<Measurement>& measured) override;
  bool usable() const override { return !row_.has_failure() && !row_.peer().has_unsupported(); }
  const Trial& trial() const { return trial_; }
  const std::string& name() const { return row_.name(); }

  // Gives the run of its trials, of which there may be none, what else is known of it.
  void Complete(const Scenario& scenario, const Observations& observed, Run& run) const;

 private:
  Status RunWorkers(const std::vector<Trial>& trials, const Trainers::Watcher& watch,
                    std::vector<Measurement>& measured);
  Status Note(const Status& status);

  Trial trial_;
  Duration patience_;
  const Testbed& testbed_;
  std::string python_;
  Run row_;
};

}  // namespace feedbench::bench::peers
