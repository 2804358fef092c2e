#pragma once

#include "common/status.h"
#include "protos/scenario.pb.h"

namespace feedbench::bench {

// Checks the settings of the step, the model, the feed and the device against one another, and
// fills in their defaults. The transform must have been resolved.
Status ResolveTraining(Scenario& scenario);

}  // namespace feedbench::bench
