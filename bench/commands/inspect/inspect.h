#pragma once

#include "common/progress.h"
#include "pipeline/dataset/dataset.h"
#include "protos/inspection.pb.h"

namespace feedbench::bench::inspect {

// Reads the headers of a few hundred images, or with `check` reads and decodes every sample.
StatusOr<Inspection> Inspect(const pipeline::Dataset& dataset, bool check,
                             const Progress& progress);

}  // namespace feedbench::bench::inspect
