// What a format is given to index.

#pragma once

#include <memory>
#include <string>
#include <vector>

#include "common/progress.h"
#include "pipeline/dataset/index.h"
#include "pipeline/storage/store.h"
#include "protos/scenario.pb.h"

namespace feedbench {

struct Survey {
  std::shared_ptr<const Store> store;
  const Scenario& scenario;
  const Progress& progress;

  Listing objects;
  // The key of the JSON file that --data named, if it named one.
  std::string description;
  // The name or pattern by which --data chose objects. Empty if it named only their folder.
  std::string choice;
  // `max_samples` ended the listing or the scan early.
  bool partial = false;
  // Objects that the format made use of, and that are not to count as ignored.
  std::vector<uint32_t> consulted;
};

inline bool WantsRecords(const Scenario& scenario) {
  return scenario.has_format() ? scenario.format() == "records" : scenario.has_record_bytes();
}

}  // namespace feedbench
