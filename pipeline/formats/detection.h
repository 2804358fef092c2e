// Which format a file, and a whole dataset, is of.

#pragma once

#include <compare>

#include "pipeline/formats/dataset_format.h"

namespace feedbench::pipeline {

// A format's shard, or else a file of some kind.
struct FileType {
  auto operator<=>(const FileType&) const = default;

  // kUnknown for a shard.
  FileKind kind = FileKind::kUnknown;
  const DatasetFormat* shard_of = nullptr;
};

FileType TypeByName(const Object& object);

// By its first bytes, once decompressed.
StatusOr<FileType> TypeByHead(const Store& store, const Object& object);

// The format that --format names, or else the one that most of the data is of. For one that is
// known and is not read, the failure says what to do.
StatusOr<const DatasetFormat*> DetectFormat(const Survey& survey);

}  // namespace feedbench::pipeline
