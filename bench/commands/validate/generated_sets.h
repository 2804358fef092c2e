// The data that `validate` makes for itself. Each set is generated on first use, and cached.

#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "bench/commands/validate/loopback_store.h"
#include "common/status.h"

namespace feedbench::bench::validate {

// In place of a bucket's name: the set is read as files.
inline constexpr std::string_view kFolderStore = "folder";

struct GeneratedSet {
  std::string_view name;
  // As --generate takes it.
  std::string_view recipe;
  // About what a sample takes in the store.
  double sample_bytes = 0;
  // Empty for the scenario's own.
  std::string_view transform;
  bool gzipped = false;
};

std::span<const GeneratedSet> SetsForDraws();
std::span<const GeneratedSet> SetsForFaults();

// Returns the settings, each KEY=VALUE, that read the set from `where`: kFolderStore, or one of
// the buckets of `store`.
StatusOr<std::vector<std::string>> PrepareSet(const GeneratedSet& set, std::string_view where,
                                              LoopbackStore& store);

}  // namespace feedbench::bench::validate
