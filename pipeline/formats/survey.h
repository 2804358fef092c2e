// What a format is given to index, and the formats.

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

// Each fills in the samples, and whatever else its format knows. The objects stay in the survey.

// CLASS/.../IMAGE in torchvision's order, or a flat folder as unlabelled samples.
StatusOr<Index> IndexImageFolder(Survey& survey);
// Also a tar of an image folder.
StatusOr<Index> IndexWebDataset(Survey& survey);
StatusOr<Index> IndexTfRecord(Survey& survey);
StatusOr<Index> IndexMds(Survey& survey);
StatusOr<Index> IndexCoco(Survey& survey);
StatusOr<Index> IndexCifar(Survey& survey);
// Whole files, or slices of `record_bytes`.
StatusOr<Index> IndexRecords(Survey& survey);

// The objects that are likeliest to be the dataset's COCO annotations.
StatusOr<std::vector<uint32_t>> FindCocoFiles(const Survey& survey);

}  // namespace feedbench
