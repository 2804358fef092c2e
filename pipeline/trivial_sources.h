// Stand-ins for a stage's neighbours, which cost next to nothing, so that it can be measured alone.
// The credit and the pool must outlive the sources.

#pragma once

#include <memory>
#include <vector>

#include "pipeline/batch_source.h"

namespace feedbench {

// Batches of the order's `blank_bytes`, shaped as records or as pixels of its payload's type.
std::unique_ptr<BatchSource> NewBlankSource(const Order& order, Credit& credit,
                                            BufferPool& buffers);

// The same batches over and over, numbered by `steps`. There must be at least one.
std::unique_ptr<BatchSource> NewReplaySource(std::vector<Batch> batches, const Steps& steps,
                                             Credit& credit);

// The batches of `source`, if it opened, without their tensors.
StatusOr<std::unique_ptr<BatchSource>> WithoutTensors(
    StatusOr<std::unique_ptr<BatchSource>> source);

}  // namespace feedbench
