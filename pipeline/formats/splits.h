// Tells training data from validation data by name, so that they are not mixed.

#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "pipeline/formats/survey.h"

namespace feedbench::pipeline {

// Whether a folder is named like `train`, `val2017` or `test_set`.
bool IsSplit(std::string_view folder);

// Fails if the folders are splits, by their names.
Status RefuseSplits(const std::vector<std::string>& folders);

struct ShardSplit {
  // Such as `train`, for `pets-train-07.tar`.
  std::string name;
  // Chooses the shards of this split, such as `*-train-*`.
  std::string pattern;
};

std::optional<ShardSplit> SplitOfShard(std::string_view key);

// Fails if the shards are of several splits, unless the user's pattern names each of them.
Status RefuseSplitShards(const Survey& survey, const std::vector<uint32_t>& shards);

}  // namespace feedbench::pipeline
