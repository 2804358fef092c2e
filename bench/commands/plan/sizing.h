// What to rent for so many GPUs. Pure functions.

#pragma once

#include <string_view>

#include "bench/commands/plan/options.pb.h"
#include "bench/model/calibration.h"
#include "bench/model/store_capacity.h"

namespace feedbench::bench::plan {

// How a choice's `binds` starts if it is what sets the count of loaders.
inline constexpr std::string_view kOfLoaders = "the loaders' ";

// As `storage` measured it, or else as the run did.
inline const StoreCapacity& StoreForSizing(const Calibration& known) {
  return known.store.AtLeast(1) > 0 ? known.store : known.read_in_run;
}

// Adds its own assumptions to the calibration's. The scenario must have a step.
StatusOr<Sizing> SizeCluster(Calibration& calibration, const Scenario& scenario,
                             const PlanOptions& options);

}  // namespace feedbench::bench::plan
