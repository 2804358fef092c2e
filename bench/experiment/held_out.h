#pragma once

#include "bench/experiment/servers.h"
#include "bench/experiment/trials.h"
#include "pipeline/dataset/dataset.h"

namespace feedbench {

// For --until-accuracy: fills in the site's held-out data, and if that is a part of its dataset,
// leaves only the rest there. `local` is null without --data, and `servers` without --server.
Status SetAside(const Scenario& scenario, const Dataset* local, const Servers* servers,
                const Progress& progress, Site& site);

}  // namespace feedbench
