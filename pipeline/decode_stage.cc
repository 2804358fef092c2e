#include "pipeline/decode_stage.h"

#include <mutex>
#include <utility>

#include "pipeline/collation.h"

namespace feedbench {
namespace {

class DecodeStage {
 public:
  DecodeStage(const Dataset* dataset, const Order& order, Transform transform, WorkerPool& workers,
              BufferPool& buffers, Sink next)
      : dataset_(dataset),
        order_(order),
        transform_(std::move(transform)),
        transformer_(transform_, order.recipe()),
        buffers_(buffers),
        next_(std::move(next)),
        queue_(workers, order.workers() > 0 ? order.workers() : workers.size()) {}

  void Take(NextBatch encoded) {
    const uint64_t position = taken_++;
    if (!IsBatch(encoded)) return Finish(position, std::move(encoded));
    const auto job =
        std::make_shared<Job>(Collation(**std::move(encoded), dataset_, order_, transform_));
    queue_.Push({
        .items = job->collation.samples(),
        .each =
            [this, job](size_t sample) {
              // A batch that is only queued holds no buffer.
              std::call_once(job->begun, [&] { job->collation.Begin(transformer_, buffers_); });
              job->collation.Decode(sample, transformer_);
            },
        .done = [this, job, position] { Finish(position, job->collation.Finish()); },
    });
  }

 private:
  struct Job {
    explicit Job(Collation waiting) : collation(std::move(waiting)) {}

    Collation collation;
    std::once_flag begun;
  };

  void Finish(uint64_t position, NextBatch outcome) {
    decoded_.Put(position, std::move(outcome));
    decoded_.Flush(next_);
  }

  const Dataset* const dataset_;
  const Order order_;
  const Transform transform_;
  const Transformer transformer_;
  BufferPool& buffers_;
  const Sink next_;
  uint64_t taken_ = 0;
  Sequencer decoded_;
  WorkerPool::Queue queue_;
};

}  // namespace

StatusOr<Sink> Decoding(const Dataset* dataset, const Order& order, WorkerPool& workers,
                        BufferPool& buffers, Sink next) {
  ASSIGN_OR_RETURN(Transform transform, Transform::Parse(order.recipe().transform()));
  const auto stage = std::make_shared<DecodeStage>(dataset, order, std::move(transform), workers,
                                                   buffers, std::move(next));
  return Throttled(order.decode_limit(), std::bind_front(&DecodeStage::Take, stage));
}

}  // namespace feedbench
