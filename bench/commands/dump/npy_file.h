#pragma once

#include <filesystem>
#include <vector>

#include "common/file.h"
#include "protos/batch.pb.h"

namespace feedbench::bench::dump {

// A NumPy array that grows by rows, and appears whole at Commit or not at all.
class NpyFile {
 public:
  static StatusOr<NpyFile> Create(const std::filesystem::path& path, Tensor::Type type);

  // Every call gives rows of the same shape, unless it gives none.
  Status Append(Bytes values, int64_t rows, std::span<const int64_t> row_shape);
  Status Commit();

  int64_t rows() const { return shape_.front(); }

 private:
  NpyFile(AtomicFile file, Tensor::Type type) : file_(std::move(file)), type_(type) {}

  std::string Header() const;

  AtomicFile file_;
  Tensor::Type type_;
  std::vector<int64_t> shape_ = {0};
};

}  // namespace feedbench::bench::dump
