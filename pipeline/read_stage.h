#pragma once

#include "common/buffer_pool.h"
#include "common/memory_budget.h"
#include "pipeline/dataset/dataset.h"
#include "pipeline/stage.h"

namespace feedbench::pipeline {

// What a pipeline borrows for as long as it lives.
struct Resources {
  Credit& credit;
  LoaderThreads& threads;
  // Read-ahead that sizes itself claims its growth here. The caller pays for LeastReadingMemory.
  MemoryBudget& memory;
  // For the batches that leave it.
  BufferPool& buffers;
};

// The storage stage: batches of stored bytes, which are also the `encoded` payload, or for opaque
// records the batches themselves. It reads ahead, and needs credit only to hand a batch on. It
// first prepares the page cache as the dataset says, which must outlive it. Its batches take the
// resources' buffers only if they are `finished`, and otherwise its own.
Started StartReading(const Dataset& dataset, const BatchSpec& spec, const Resources& resources,
                     bool finished, Sink sink);

}  // namespace feedbench::pipeline
