#pragma once

#include <string>

#include "common/progress.h"
#include "common/status.h"
#include "protos/options.pb.h"

namespace feedbench {

// Writes a synthetic dataset, and returns its size in bytes. The same seed gives the same images in
// every format.
StatusOr<uint64_t> Generate(const GenerateOptions& options, const Progress& progress);

// The path of the default set in the user's cache, where it is generated on first use.
StatusOr<std::string> DefaultDataset(const Progress& progress);

}  // namespace feedbench
