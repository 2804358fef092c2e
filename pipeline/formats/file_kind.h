// What a file is, by its name or by its first bytes.

#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "pipeline/dataset/index.h"
#include "pipeline/storage/store.h"

namespace feedbench {

enum class FileKind {
  // Hidden files, READMEs, and what file managers leave behind.
  kClutter,
  // Text and metadata.
  kNote,
  kImage,
  kTar,
  kTfRecord,
  kMds,
  kCifar,
  // Volumes, tokens and the like.
  kArray,
  kParquet,
  kPickle,
  kZip,
  kUnknown,
};

// By its name. The extension of a compressed file is the one before `.gz`.
FileKind KindOf(const Object& object);

// By its first bytes, once decompressed.
StatusOr<FileKind> Sniff(const Store& store, const Object& object);

bool IsTar(Bytes head);
bool IsTfRecord(Bytes head);

// In lower case, without the dot. Empty if the last part of the key has none.
std::string Extension(std::string_view key);

// Empty for a key that is in no folder.
std::string_view TopFolder(std::string_view key);

bool IsNamedLikeCoco(std::string_view key);

// Whether a folder is named like `train` or `val2017`.
bool IsSplit(std::string_view folder);

// Fails if the folders are splits, by their names.
Status RefuseSplits(const std::vector<std::string>& folders);

// All of an object, unless that is over kMaxSampleBytes.
StatusOr<Sample> WholeObject(const Listing& objects, uint32_t id);

}  // namespace feedbench
