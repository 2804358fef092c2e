#include "bench/commands/dump/npy_file.h"

#include <fmt/format.h>

namespace feedbench::bench::dump {

StatusOr<NpyFile> NpyFile::Create(const std::filesystem::path& path, Tensor::Type type) {
  ASSIGN_OR_RETURN(AtomicFile file, AtomicFile::Create(path));
  NpyFile array(std::move(file), type);
  RETURN_IF_ERROR(array.file_.Append(AsBytes(array.Header())));
  return array;
}

Status NpyFile::Append(Bytes values, int64_t rows, std::span<const int64_t> row_shape) {
  if (shape_.front() == 0) {
    shape_.resize(1);
    shape_.insert(shape_.end(), row_shape.begin(), row_shape.end());
  }
  shape_.front() += rows;
  return file_.Append(values);
}

Status NpyFile::Commit() {
  RETURN_IF_ERROR(file_.RewriteStart(AsBytes(Header())));
  return file_.Commit();
}

// Of one length for any shape, so that it can be written again once the shape is known.
std::string NpyFile::Header() const {
  using std::string_view_literals::operator""sv;
  const std::string_view code = type_ == Tensor::UINT8     ? "|u1"
                                : type_ == Tensor::FLOAT32 ? "<f4"
                                                           : "<i8";
  const std::string fields = fmt::format(
      "{{'descr': '{}', 'fortran_order': False, 'shape': ({},)}}", code, fmt::join(shape_, ", "));
  // Version 1.0, then the length of the rest: 118 bytes, which make 128 in all.
  return fmt::format("{}{:<117}\n", "\x93NUMPY\x01\x00\x76\x00"sv, fields);
}

}  // namespace feedbench::bench::dump
