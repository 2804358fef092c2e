#pragma once

#include <memory>
#include <string_view>

#include "common/status.h"
#include "pipeline/dataset/index.h"
#include "pipeline/storage/store.h"
#include "protos/host.pb.h"

namespace feedbench {

// A store and its index, which has at least one sample. Any number of threads may share one.
struct Dataset {
  std::unique_ptr<Store> store;
  Index index;
  DatasetSummary summary;
};

StatusOr<Dataset> OpenDataset(std::string_view url);

// `name` stands for the store in messages.
StatusOr<Dataset> OpenDataset(std::unique_ptr<Store> store, std::string_view name);

}  // namespace feedbench
