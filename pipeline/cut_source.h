#pragma once

#include <cstdint>
#include <memory>

#include "pipeline/batch_source.h"

namespace feedbench {

// Keeps the first `bytes` of each opaque record, in a buffer from the pool, and lets go of the rest
// at once. That counts as part of `storage`. The pool must outlive the source.
std::unique_ptr<BatchSource> CutRecords(std::unique_ptr<BatchSource> records, uint32_t bytes,
                                        BufferPool& buffers);

}  // namespace feedbench
