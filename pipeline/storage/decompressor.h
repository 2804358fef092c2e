#pragma once

#include <memory>
#include <span>

#include "common/bytes.h"
#include "common/status.h"

namespace feedbench::pipeline {

// One compressed stream, which may be several joined end to end.
class Decompressor {
 public:
  virtual ~Decompressor() = default;

  // Takes bytes off the front of both, until one is empty or a joined stream ends.
  virtual Status Advance(Bytes& in, std::span<uint8_t>& out) = 0;

  // Whether the input could properly end here.
  virtual bool at_boundary() const = 0;
};

// For gzip, zlib or zstd, by a stream's first bytes. Null if they are of no compressed format, and
// a failure if they are of another.
StatusOr<std::unique_ptr<Decompressor>> NewDecompressor(Bytes head);

// Fills `out` with the start of what `in` holds.
Status Decompress(Bytes in, std::span<uint8_t> out);

}  // namespace feedbench::pipeline
