#pragma once

#include <string>
#include <vector>

#include "bench/experiment/testbed.h"
#include "bench/experiment/trainers.h"

namespace feedbench {

// Another loader, which runs in new processes for each trial. What goes wrong with it goes into its
// row, and makes it unusable.
class Peer {
 public:
  // `trial` has its task. The testbed must outlive it.
  Peer(Trial trial, Duration patience, const Testbed& testbed);

  // Installs it in `environments` unless `python` names an interpreter, has it convert the data,
  // and checks its pixels.
  void Prepare(std::string python, const std::string& environments, const Trial& dealt,
               const Trainers::Watcher& watch);

  // As Trainers::Run.
  Status Measure(const std::vector<Trial>& trials, const Trainers::Watcher& watch,
                 std::vector<Measurement>& measured);

  bool usable() const { return !row_.has_failure() && !row_.peer().has_unsupported(); }
  const Trial& trial() const { return trial_; }
  // Its name, what is known of it apart from its trials, and its failure.
  const Run& row() const { return row_; }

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

}  // namespace feedbench
