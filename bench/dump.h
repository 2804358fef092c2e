#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "common/progress.h"
#include "common/status.h"
#include "protos/scenario.pb.h"

namespace feedbench {

struct Dumped {
  uint64_t samples = 0;
  std::vector<std::string> files;
  // Each skipped sample, with its cause.
  std::vector<std::string> skipped;
};

// Writes one unshuffled epoch, as a trainer would receive it, to keys.txt and a .npy file for each
// tensor in `folder`, which must be new or empty.
StatusOr<Dumped> Dump(Scenario scenario, const std::filesystem::path& folder,
                      const Progress& progress);

}  // namespace feedbench
