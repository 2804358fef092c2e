// Puts the stages together. A trainer that loads locally and a loader server both call this.

#pragma once

#include <cstdint>
#include <functional>
#include <memory>

#include "common/buffer_pool.h"
#include "common/worker_pool.h"
#include "pipeline/batch_source.h"
#include "pipeline/dataset/dataset.h"

namespace feedbench {

// Raise it whenever the same recipe and dataset would give other bytes.
inline constexpr uint32_t kPipelineVersion = 1;

// What a pipeline borrows for as long as it lives.
struct Resources {
  Credit& credit;
  WorkerPool& workers;
  // For the batches that leave it.
  BufferPool& buffers;
};

// Refuses an order that is over a limit or makes no sense.
Status CheckOrder(const Order& order);

// About what one of the order's batches takes as it leaves the pipeline. If the transform fixes no
// size it cannot be known before decoding, and this is the stored size.
uint64_t ExpectedBatchBytes(const Dataset* dataset, const Order& order);

// `dataset` is what the recipe's selection chose. It may be null if the order's scope is BLANK.
StatusOr<std::unique_ptr<BatchSource>> OpenPipeline(const Dataset* dataset, const Order& order,
                                                    const Resources& resources);

using SourceOpener = std::function<StatusOr<std::unique_ptr<BatchSource>>(const Order&, Credit&)>;

// The decode stage, whole or alone as the order says, over the encoded batches of a source that
// may be in another process.
StatusOr<std::unique_ptr<BatchSource>> OpenDecoder(const SourceOpener& open_encoded,
                                                   const Order& order, const Resources& resources);

}  // namespace feedbench
