#pragma once

#include <cstdint>
#include <deque>
#include <map>
#include <span>
#include <string>
#include <vector>

#include "common/string_table.h"
#include "pipeline/image/box.h"
#include "pipeline/storage/listing.h"
#include "protos/batch.pb.h"

namespace feedbench::pipeline {

inline constexpr uint64_t kMaxSampleBytes = uint64_t{2} << 30;
inline constexpr uint64_t kMaxSamples = 250'000'000;
// A compressed shard is held in memory whole.
inline constexpr uint64_t kMaxUnpackedBytes = uint64_t{16} << 30;
inline constexpr int32_t kNoLabel = -1;

// A range of an object, so that a loose file and a record within a shard are read alike.
struct Sample {
  // In a compressed object, of the decompressed bytes.
  uint64_t offset = 0;
  uint32_t length = 0;
  uint32_t object = 0;
  int32_t label = kNoLabel;
  // Its place among a shard's records.
  uint32_t ordinal = 0;
};

// What was found and is no part of any sample.
struct Ignored {
  static constexpr size_t kMostExamples = 10;

  void Add(std::string_view name) {
    if (count++ < kMostExamples) examples.emplace_back(name);
  }

  uint64_t count = 0;
  std::vector<std::string> examples;
};

// What every format is turned into.
struct Index {
  // Such as "cat/1.jpg", "train-07.tar/0412.jpg" or "train-07.tfrecord#412". Safe to print.
  std::string Key(size_t sample) const;
  void AppendKey(size_t sample, std::string& text) const;

  bool has_boxes() const { return !box_ends.empty(); }
  std::span<const Box> BoxesOf(size_t sample) const;

  bool IsCompressed(uint32_t object) const {
    return object < compressed.size() && compressed[object];
  }

  std::string format;
  Encoding encoding = IMAGE_FILE;
  // Objects hold many samples each, which are then in the order of their objects and offsets.
  bool sharded = false;
  // `max_samples` ended the indexing early.
  bool partial = false;

  Listing objects;
  std::vector<bool> compressed;
  std::deque<Sample> samples;
  // One for each sample, or none.
  StringTable names;
  std::vector<uint32_t> box_ends;
  std::vector<Box> boxes;

  // Names by label. A class with none has its label's digits.
  std::map<int32_t, std::string> classes;
  Ignored ignored;
};

}  // namespace feedbench::pipeline
