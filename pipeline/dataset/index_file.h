// An index as a file: in the user's cache, handed to a child process, or given to another host.

#pragma once

#include <functional>
#include <string>

#include "pipeline/dataset/index.h"
#include "pipeline/storage/object_stream.h"
#include "protos/index.pb.h"

namespace feedbench::pipeline {

using ByteSink = std::function<Status(Bytes bytes)>;

inline ByteSink AppendTo(std::string& text) {
  return [&text](Bytes bytes) {
    text += AsText(bytes);
    return Status();
  };
}

// `origin` is that of the index's store, and `stamp` that of its listing.
Status WriteIndex(const Index& index, const std::string& origin, uint64_t stamp,
                  const ByteSink& sink);

// One whose header has been read.
class IndexFile {
 public:
  // kNotFound only if nothing is there.
  static StatusOr<IndexFile> Open(std::string_view url, const StoreOptions& options);
  static StatusOr<IndexFile> Open(std::unique_ptr<Store> store, const std::string& key);

  uint64_t stamp() const { return header_.stamp(); }

  // Call it once. The index is safe to load from, whoever wrote the file. Its objects keep their
  // versions only if `origin` is the file's.
  StatusOr<Index> Read(std::string_view origin);

 private:
  Status ReadHeader();

  std::unique_ptr<Store> store_;
  std::unique_ptr<Listing> listing_ = std::make_unique<Listing>();
  std::unique_ptr<ObjectStream> stream_;
  IndexHeader header_;
};

}  // namespace feedbench::pipeline
