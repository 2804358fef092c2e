#pragma once

#include <string>

#include "common/progress.h"
#include "common/status.h"
#include "protos/options.pb.h"
#include "protos/scenario.pb.h"

namespace feedbench {

// Writes a synthetic dataset, and returns its size in bytes. The same seed gives the same images in
// every format. If it fails or is interrupted, it deletes what it wrote.
StatusOr<uint64_t> Generate(const GenerateOptions& options, const Progress& progress);

// With `scale` times as many files, and at least one, that are each as they were.
StatusOr<GenerateOptions> Scaled(GenerateOptions options, double scale);

// The settings that the set needs in order to be read as it was meant.
Scenario ReadingSettings(const GenerateOptions& options);

// Points the scenario at the set that its `generate` and `scale` describe, in the user's cache,
// where it is generated on first use.
Status UseGeneratedData(Scenario& scenario, const Progress& progress);

}  // namespace feedbench
