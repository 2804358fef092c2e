// What `--cache` does before reading begins.

#pragma once

#include <optional>

#include "pipeline/dataset/dataset.h"

namespace feedbench::pipeline {

// Empties the page cache of the data, or loads the data into it, if the summary's `cache` says so.
// Returns the share of the data that is then resident, if the store can tell.
StatusOr<std::optional<double>> PrepareCache(const Dataset& dataset);

}  // namespace feedbench::pipeline
