#pragma once

#include <optional>

#include "common/progress.h"
#include "common/status.h"
#include "protos/data_settings.pb.h"
#include "protos/options.pb.h"

namespace feedbench::pipeline {

// Writes a synthetic dataset, and returns its size in bytes. The same seed gives the same images in
// every format. If it fails or is interrupted, it deletes what it wrote.
StatusOr<uint64_t> Generate(const GenerateOptions& options, const Progress& progress);

// With `scale` times as many files, and at least one, that are each as they were.
StatusOr<GenerateOptions> Scaled(GenerateOptions options, double scale);

// The settings that the set needs in order to be read as it was meant.
DataSettings ReadingSettings(const GenerateOptions& options);

// The settings that open such a set in the user's cache, where it is generated on first use. What
// `options` lacks has its default.
StatusOr<DataSettings> GeneratedData(const GenerateOptions& options, std::optional<double> scale,
                                     const Progress& progress);

}  // namespace feedbench::pipeline
