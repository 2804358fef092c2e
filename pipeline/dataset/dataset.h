#pragma once

#include <memory>
#include <span>
#include <vector>

#include "common/status.h"
#include "pipeline/dataset/index.h"
#include "pipeline/storage/store.h"
#include "protos/host.pb.h"

namespace feedbench::pipeline {

// A store, its index, and at least one chosen sample. It is cheap to copy, and any number of
// threads may share one.
struct Dataset {
  uint32_t size() const { return static_cast<uint32_t>(chosen->size()); }
  const Sample& sample(uint64_t id) const { return index->samples[(*chosen)[id]]; }
  std::string Key(uint64_t id) const { return index->Key((*chosen)[id]); }
  void AppendKey(uint64_t id, std::string& text) const { index->AppendKey((*chosen)[id], text); }
  std::span<const Box> Boxes(uint64_t id) const { return index->BoxesOf((*chosen)[id]); }

  std::shared_ptr<const Store> store;
  std::shared_ptr<const Index> index;
  // Places in the index, by sample id.
  std::shared_ptr<const std::vector<uint32_t>> chosen;
  DatasetSummary summary;
};

// All of an index, which has at least one sample.
Dataset WholeDataset(std::shared_ptr<const Store> store, Index index);

// Reads nothing. Samples keep their labels.
StatusOr<Dataset> Select(Dataset dataset, const Selection& selection);

// Unpacked. 0 if none is compressed.
inline double MeanCompressedShardBytes(const DatasetSummary& dataset) {
  return dataset.compressed_shards() > 0 ? dataset.bytes() / dataset.shards() : 0;
}

// How many samples have each label, or a box of it.
std::map<int32_t, uint32_t> CountClasses(const Dataset& dataset);

}  // namespace feedbench::pipeline
