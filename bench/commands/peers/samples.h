// Gives peers the dataset as a list of image files, whatever its format.

#pragma once

#include <filesystem>

#include "common/progress.h"
#include "pipeline/dataset/dataset.h"
#include "protos/trial.pb.h"

namespace feedbench::bench::peers {

// Fills in the task's `folder`, which lies in `cache`, its `root` and its `chosen`. Samples that
// are no files of their own are written out there, once. With `filtered`, the list has the samples
// of every class, so that leaving them out is each peer's own work.
Status ListSamples(pipeline::Dataset dataset, bool filtered, const std::filesystem::path& cache,
                   const Progress& progress, PeerTask& task);

}  // namespace feedbench::bench::peers
