#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "pipeline/storage/store.h"

namespace feedbench {

inline constexpr uint64_t kMaxSampleBytes = uint64_t{2} << 30;
inline constexpr int32_t kNoLabel = -1;

// A range of an object, so that a loose file and a record within a shard are read alike.
struct Sample {
  uint64_t offset = 0;
  uint32_t length = 0;
  uint32_t object = 0;
  int32_t label = kNoLabel;
};

// What every format is turned into. A sample's id is its position in `samples`.
struct Index {
  std::string format;
  std::vector<Object> objects;
  std::vector<Sample> samples;
  std::vector<std::string> classes;
  size_t ignored_files = 0;
};

}  // namespace feedbench
