#include "pipeline/trivial_stages.h"

#include <functional>
#include <utility>

#include "pipeline/image/image.h"

namespace feedbench::pipeline {
namespace {

// Calls `make` for each step that has credit.
class MadeOnDemand final : public Producer {
 public:
  using Maker = std::function<StatusOr<Batch>(uint64_t position)>;

  MadeOnDemand(Steps steps, Credit& credit, WorkerPool& threads, Maker make, Sink sink)
      : steps_(std::move(steps)),
        credit_(credit),
        make_(std::move(make)),
        sink_(std::move(sink)),
        task_(threads, [this] { Advance(); }) {
    credit_.Listen([this] { task_.Schedule(); });
    task_.Schedule();
  }

  ~MadeOnDemand() override { credit_.Listen(nullptr); }

 private:
  void Advance() {
    for (int batches = 0; !ended_; ++batches) {
      if (batches == kBatchesInATurn) return task_.Schedule();
      const bool more = StepAt(steps_, position_) && !credit_.spent();
      const std::optional<Instant> credited = credit_.TryTake();
      if (more && !credited) return;
      NextBatch next = more ? Make(*credited) : std::nullopt;
      ended_ = !IsBatch(next);
      sink_(std::move(next));
    }
  }

  NextBatch Make(Instant credited) {
    const std::optional<uint64_t> step = credit_.StepFor(steps_, position_);
    if (!step) return std::nullopt;
    ASSIGN_OR_RETURN(Batch batch, make_(position_++));
    batch.header.set_step(*step);
    batch.header.set_credited_ns(ToNanos(credited));
    return batch;
  }

  const Steps steps_;
  Credit& credit_;
  const Maker make_;
  const Sink sink_;
  uint64_t position_ = 0;
  bool ended_ = false;
  SerialTask task_;
};

}  // namespace

std::unique_ptr<Producer> StartBlanks(const BatchSpec& spec, Credit& credit, WorkerPool& threads,
                                      BufferPool& buffers, Sink sink) {
  const Tensor::Type type = PixelType(spec.recipe());
  Batch model;
  model.header.mutable_sample_ids()->Resize(static_cast<int>(spec.recipe().batch_size()), 0);
  if (spec.blank_records()) {
    model.AddTensor(kRecords, Tensor::UINT8, {spec.blank_bytes()});
  } else {
    model.AddTensor(kImages, type,
                    {spec.blank_bytes() / ElementBytes(type) / kChannels, kChannels});
  }
  model.header.set_payload_bytes(spec.blank_bytes());
  const auto make = [model, &buffers](uint64_t) -> StatusOr<Batch> {
    Batch batch = model;
    RETURN_IF_ERROR(batch.Allocate(buffers));
    return batch;
  };
  return std::make_unique<MadeOnDemand>(spec.steps(), credit, threads, make, std::move(sink));
}

std::unique_ptr<Producer> StartReplay(std::vector<Batch> batches, const Steps& steps,
                                      Credit& credit, WorkerPool& threads, Sink sink) {
  for (Batch& batch : batches) {
    batch.header.clear_stage_spans();
    batch.header.clear_traffic();
    batch.header.clear_server_cpu_seconds();
  }
  auto make = [batches = std::move(batches)](uint64_t position) {
    return batches[position % batches.size()];
  };
  return std::make_unique<MadeOnDemand>(steps, credit, threads, std::move(make), std::move(sink));
}

Sink WithoutTensors(Sink next) {
  return [next = std::move(next)](NextBatch outcome) {
    if (IsBatch(outcome)) {
      Batch& batch = **outcome;
      batch.payload.reset();
      batch.header.set_payload_bytes(0);
      batch.header.clear_tensors();
      batch.header.clear_keys();
      batch.header.clear_seeds();
    }
    next(std::move(outcome));
  };
}

}  // namespace feedbench::pipeline
