#pragma once

#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "bench/analysis/summary.h"
#include "bench/experiment/experiment.h"
#include "bench/experiment/testbed.h"
#include "bench/experiment/trainers.h"
#include "bench/peers/peer.h"

namespace feedbench {

// Has trainer processes run some trials in turn, for each of a scenario's repeats.
class Comparison {
 public:
  // One of the things compared.
  struct Arm {
    Trial trial;
    Observations observed;
    // The earlier arm whose connections and prefetch it takes, in place of sizing its own.
    std::optional<size_t> follows;
    // If set, it runs the trials in place of our trainers, and a failure ends only this arm.
    Peer* peer = nullptr;
  };

  // The scenario, the testbed and the progress must outlive it.
  Comparison(const Scenario& scenario, const Occasion& occasion, Program trainer, Testbed& testbed,
             const Progress& progress)
      : scenario_(scenario),
        occasion_(occasion),
        trainer_(std::move(trainer)),
        testbed_(testbed),
        progress_(progress) {}

  // Returns its place.
  size_t Add(Arm arm);

  // Adds the scenario, and a run for each peer, and each other arm that got anywhere. The result
  // must have its hosts.
  Status Run(Result& result);

 private:
  // Of one that has run, as --device would name it.
  std::string DeviceOf(const Arm& arm) const;
  double ExpectedAlone(const Arm& arm, const std::string& stage) const;
  // What it measures alone in this repeat.
  std::vector<std::string> StagesAlone(const Arm& arm, uint32_t repeat) const;
  // For all repeats. Nothing if that depends on the data.
  std::optional<double> ExpectedTotal() const;
  Status RunRepeat();
  Status RunTogether(Arm& arm);
  Status RunAlone(Arm& arm, const std::string& stage);
  // `ranks` gets what each rank reported, even after a failure. `window` is null for a stage alone.
  Status RunTrial(Arm& arm, Trial trial, std::string_view detail, std::vector<Measurement>& ranks,
                  Window* window);
  Status Steer(const Arm& arm, const Trial& trial, const std::string& name,
               std::vector<Measurement>& ranks, Window* window);
  // Where a GPU admits one process at a time, ends the trainers that another group has on it.
  void HandOverGpus(const std::string& group);
  // Takes the batches out of them.
  void KeepTraces(const Arm& arm, std::vector<Measurement>& ranks);
  void Watch(const Arm& arm, const Report& report, Window& window);

  void ShowProgress(const std::string& name, uint64_t steps_done, uint64_t steps) const;

  const Scenario& scenario_;
  const Occasion occasion_;
  const Program trainer_;
  Job& job_ = occasion_.job;
  Testbed& testbed_;
  const Progress& progress_;
  std::vector<Arm> arms_;
  // Each way of loading has processes of its own, so that peak memory is its own too.
  std::map<std::string, Trainers> trainers_;
  std::string on_gpus_;
  // How often each group's have been ended for that.
  std::map<std::string, uint32_t> restarts_;
  uint32_t repeat_ = 0;
  uint32_t trials_done_ = 0;
};

}  // namespace feedbench
