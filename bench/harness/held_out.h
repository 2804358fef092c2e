#pragma once

#include "bench/harness/servers.h"
#include "bench/harness/trials.h"
#include "common/progress.h"
#include "pipeline/dataset/dataset.h"

namespace feedbench::bench {

// For --until-accuracy: fills in the site's held-out data, and if that is a part of its dataset,
// leaves only the rest there. `local` is null without --data, and `servers` without --server.
Status SetAside(const Scenario& scenario, const pipeline::Dataset* local, const Servers* servers,
                const Progress& progress, Site& site);

}  // namespace feedbench::bench
