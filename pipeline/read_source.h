#pragma once

#include <memory>

#include "pipeline/batch_source.h"
#include "pipeline/dataset/dataset.h"

namespace feedbench {

// About the most memory that the storage stage takes: what it reads ahead, and its shuffle windows.
uint64_t ReadingBytes(const Dataset& dataset, const Order& order);

// A buffer for stored bytes that nearly every batch fits, so that memory is the same in every
// epoch.
uint64_t UsualBufferBytes(const DatasetSummary& dataset, const Recipe& recipe);

// At least as many batches as the storage stage would read ahead. 0 if the order has no such stage.
uint64_t BatchesReadAhead(const DatasetSummary& dataset, const Order& order);

// The storage stage: batches of stored bytes, which are also the `encoded` payload, or for opaque
// records the batches themselves. It reads ahead within the order's byte budget, and needs credit
// only to hand a batch on. It first prepares the page cache as the dataset says.
// The dataset, the credit and the pool must outlive it. With no pool, it has its own.
StatusOr<std::unique_ptr<BatchSource>> OpenReadSource(const Dataset& dataset, const Order& order,
                                                      Credit& credit,
                                                      BufferPool* buffers = nullptr);

}  // namespace feedbench
