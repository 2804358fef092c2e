#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "bench/analysis/summary.h"
#include "bench/experiment/testbed.h"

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
  };

  // All three must outlive it.
  Comparison(const Scenario& scenario, Testbed& testbed, const Progress& progress)
      : scenario_(scenario), testbed_(testbed), progress_(progress) {}

  // Returns its place.
  size_t Add(Arm arm);

  // Adds the scenario, the servers' hosts and a run for each arm that got anywhere.
  Status Run(Result& result);

 private:
  Status RunRepeat();
  Status RunTogether(Arm& arm);
  Status RunAlone(Arm& arm, const std::string& stage);
  // `report` is the trainer's last. `window` is null for a stage alone.
  Status RunTrial(Arm& arm, Trial trial, std::string_view detail, Report& report, Window* window);
  Status Steer(const Arm& arm, const Trial& trial, const std::string& name, Report& report,
               Window* window);
  void Watch(const Arm& arm, const Report& report, Window& window);
  StatusOr<Child*> TrainerFor(const Arm& arm);
  void ShowProgress(const std::string& name, uint64_t steps_done, uint64_t steps) const;

  const Scenario& scenario_;
  Testbed& testbed_;
  const Progress& progress_;
  std::vector<Arm> arms_;
  std::map<std::string, std::unique_ptr<Child>> trainers_;
  uint32_t repeat_ = 0;
  uint32_t trials_done_ = 0;
};

}  // namespace feedbench
