#pragma once

#include <memory>

#include "common/buffer_pool.h"
#include "common/worker_pool.h"
#include "pipeline/batch_source.h"
#include "pipeline/dataset/dataset.h"

namespace feedbench {

// The decode stage. It takes each batch as soon as `encoded` has it, so that source's credit bounds
// it too. All workers share one batch's samples, which keeps the latency low and few buffers in
// use. The pools must outlive it, and so must `dataset`, which may be null if the batches have
// keys.
StatusOr<std::unique_ptr<BatchSource>> NewDecodeSource(std::unique_ptr<BatchSource> encoded,
                                                       const Dataset* dataset, const Order& order,
                                                       WorkerPool& workers, BufferPool& buffers);

}  // namespace feedbench
