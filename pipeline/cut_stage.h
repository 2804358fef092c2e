#pragma once

#include <cstdint>

#include "common/buffer_pool.h"
#include "pipeline/stage.h"

namespace feedbench::pipeline {

// Keeps the first `bytes` of each opaque record, in a buffer from the pool, and lets go of the rest
// at once. That counts as part of `storage`. The pool must outlive the stage.
Sink CuttingRecords(uint32_t bytes, BufferPool& buffers, Sink next);

}  // namespace feedbench::pipeline
