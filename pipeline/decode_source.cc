#include "pipeline/decode_source.h"

#include <mutex>
#include <thread>
#include <utility>
#include <vector>

#include "common/pacer.h"
#include "pipeline/collation.h"

namespace feedbench {
namespace {

class DecodeSource final : public BatchSource {
 public:
  DecodeSource(std::unique_ptr<BatchSource> encoded, const Dataset* dataset, const Order& order,
               Transform transform, WorkerPool& workers, BufferPool& buffers)
      : encoded_(std::move(encoded)),
        dataset_(dataset),
        order_(order),
        transform_(std::move(transform)),
        buffers_(buffers),
        transformers_(workers.size(), Transformer(transform_, order.recipe())),
        pacer_(order.decode_limit()),
        queue_(workers, order.workers() > 0 ? order.workers() : workers.size()),
        intake_([this] { TakeIn(); }) {}

  ~DecodeSource() override { Cancel(); }

  NextBatch Next() override { return decoded_.Next(); }

  void Cancel() override {
    decoded_.Abort(absl::CancelledError());
    encoded_->Cancel();
    pacer_.Cancel();
  }

 private:
  struct Job {
    explicit Job(Collation waiting) : collation(std::move(waiting)) {}

    Collation collation;
    std::once_flag begun;
  };

  void TakeIn() {
    for (uint64_t position = 0;; ++position) {
      NextBatch next = encoded_->Next();
      if (!next.ok() || !*next) return decoded_.Put(position, std::move(next));
      // Here, so that a throttle holds no thread that other clients need.
      pacer_.Admit((*next)->samples());
      Enqueue(position,
              std::make_shared<Job>(Collation(**std::move(next), dataset_, order_, transform_)));
    }
  }

  void Enqueue(uint64_t position, const std::shared_ptr<Job>& job) {
    queue_.Push({
        .items = job->collation.samples(),
        .each =
            [this, job](size_t sample, size_t worker) {
              // A batch that is only queued holds no buffer.
              std::call_once(job->begun,
                             [&] { job->collation.Begin(transformers_[worker], buffers_); });
              job->collation.Decode(sample, transformers_[worker]);
            },
        .done = [this, job, position] { decoded_.Put(position, job->collation.Finish()); },
    });
  }

  const std::unique_ptr<BatchSource> encoded_;
  const Dataset* const dataset_;
  const Order order_;
  const Transform transform_;
  BufferPool& buffers_;
  std::vector<Transformer> transformers_;
  Pacer pacer_;
  Sequencer decoded_;
  WorkerPool::Queue queue_;
  std::jthread intake_;
};

}  // namespace

StatusOr<std::unique_ptr<BatchSource>> NewDecodeSource(std::unique_ptr<BatchSource> encoded,
                                                       const Dataset* dataset, const Order& order,
                                                       WorkerPool& workers, BufferPool& buffers) {
  ASSIGN_OR_RETURN(Transform transform, Transform::Parse(order.recipe().transform()));
  return std::make_unique<DecodeSource>(std::move(encoded), dataset, order, std::move(transform),
                                        workers, buffers);
}

}  // namespace feedbench
