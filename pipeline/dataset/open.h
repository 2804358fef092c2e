// From a scenario's settings to its dataset, through the cache of indexes.

#pragma once

#include "common/link/emulator.h"
#include "common/progress.h"
#include "pipeline/dataset/dataset.h"
#include "pipeline/dataset/index_file.h"
#include "pipeline/storage/store.h"
#include "protos/scenario.pb.h"

namespace feedbench {

StoreOptions StoreOptionsOf(const Scenario& scenario);
Selection SelectionOf(const Scenario& scenario);

// Takes the index that the scenario names. Or else lists the data, and takes the cached index if
// the listing is the one that it was made from. Or else scans the data, and caches that index.
StatusOr<Dataset> OpenDataset(const Scenario& scenario, const Progress& progress);

// Moves a dataset that `scenario` opened behind its storage link. Returns the settings with which
// another process of this host reads through the same link.
StatusOr<Scenario> ReadThrough(LinkEmulator& link, Scenario scenario, Dataset& dataset);

// For `index` in another scenario. It holds all that was indexed, and not only what is chosen.
Status ExportIndex(const Dataset& dataset, const ByteSink& sink);

}  // namespace feedbench
