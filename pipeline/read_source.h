#pragma once

#include <memory>

#include "pipeline/batch_source.h"
#include "pipeline/dataset/dataset.h"

namespace feedbench {

inline uint64_t ReadAheadBytes(const Order& order) {
  return order.read_ahead_bytes() > 0 ? order.read_ahead_bytes() : 64 << 20;
}

// The storage stage: batches of stored bytes, which are also the `encoded` payload. It reads ahead
// within the order's byte budget, and needs credit only to hand a batch on.
// The dataset and the credit must outlive it.
std::unique_ptr<BatchSource> NewReadSource(const Dataset& dataset, const Order& order,
                                           Credit& credit);

}  // namespace feedbench
