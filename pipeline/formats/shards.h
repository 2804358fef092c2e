// What the formats with many samples to an object share.

#pragma once

#include <functional>
#include <set>
#include <string>
#include <vector>

#include "pipeline/formats/dataset_format.h"
#include "pipeline/storage/object_stream.h"

namespace feedbench::pipeline {

// How many more samples `max_samples` and `classes` want.
struct Quota {
  void Count(int32_t label) {
    left -= left > 0 && (labels.empty() || labels.contains(label)) ? 1 : 0;
  }

  uint64_t left = UINT64_MAX;
  std::set<int32_t> labels;
};

// One shard's part of an index.
struct ShardScan {
  // In the order of their offsets. Either all have names or none has.
  Status Add(uint64_t offset, uint64_t length, int32_t label, std::string_view name = {});

  uint32_t object = 0;
  // A scan may stop once this is met.
  Quota quota;

  std::vector<Sample> samples;
  StringTable names;
  Ignored ignored;
  bool compressed = false;
};

// Reads a stream from its start, which has been unpacked if need be. May be called on several
// threads at once.
using Scanner = std::function<Status(ObjectStream& stream, ShardScan& scan)>;

// Scans the shards in parallel, decompressing those whose heads `is_plain` does not recognise. The
// quota is that of `max_samples`, unless another is given `instead`.
StatusOr<Index> IndexShards(Survey& survey, const std::vector<uint32_t>& shards,
                            const std::function<bool(Bytes head)>& is_plain, const Scanner& scanner,
                            std::optional<Quota> instead = std::nullopt);

// The objects named like the format's shards, or if there is none, those that start like them.
// Fails if they are of several splits.
StatusOr<std::vector<uint32_t>> FindShards(const Survey& survey, std::string_view format_name);

// Lower is likelier. Empty if `name` is not what the user chose, or else not among `usual`.
std::optional<size_t> FieldRank(std::string_view name, const std::string& chosen,
                                std::span<const std::string_view> usual);

StatusOr<int32_t> ToLabel(int64_t number);
StatusOr<int32_t> ToLabel(std::string_view digits);

// The failure of a shard that lacks the field that `option` would choose. `what` is its content.
Status LacksField(std::string_view what, std::string_view option, const std::string& chosen,
                  const std::set<std::string>& seen);

}  // namespace feedbench::pipeline
