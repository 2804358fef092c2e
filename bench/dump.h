#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "bench/progress.h"
#include "common/status.h"
#include "protos/scenario.pb.h"

namespace feedbench {

struct Dumped {
  uint64_t samples = 0;
  // Each skipped sample, with its cause.
  std::vector<std::string> skipped;
};

// Writes one unshuffled epoch, as a trainer would receive it, to images.npy, labels.npy and
// keys.txt in `folder`, which must be new or empty.
StatusOr<Dumped> Dump(Scenario scenario, const std::filesystem::path& folder,
                      const Progress& progress);

}  // namespace feedbench
