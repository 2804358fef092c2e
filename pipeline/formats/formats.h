// Detects a dataset's format, and turns it into an index.

#pragma once

#include "pipeline/formats/survey.h"
#include "pipeline/storage/location.h"

namespace feedbench {

// Raise it whenever the same objects would give another index, so that cached ones are made again.
inline constexpr uint64_t kIndexerVersion = 1;

// Where the scenario's data is. A JSON file stands for the dataset that it describes.
StatusOr<Location> LocateData(const Scenario& scenario, const StoreOptions& options);

// Lists no more than the scenario's `max_samples` needs.
StatusOr<Survey> SurveyData(const Location& location, const Scenario& scenario,
                            const Progress& progress);

// The index has at least one sample.
StatusOr<Index> IndexData(Survey survey);

}  // namespace feedbench
