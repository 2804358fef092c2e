#include "pipeline/trivial_sources.h"

#include <functional>
#include <utility>

#include "pipeline/image/image.h"

namespace feedbench {
namespace {

// Calls `make` for each step that has credit.
class MadeOnDemand final : public BatchSource {
 public:
  using Maker = std::function<StatusOr<Batch>(uint64_t position)>;

  MadeOnDemand(Steps steps, Credit& credit, Maker make)
      : steps_(std::move(steps)), credit_(credit), make_(std::move(make)) {}

  NextBatch Next() override {
    const std::optional<Instant> credited =
        StepAt(steps_, position_) ? credit_.Take() : std::nullopt;
    const std::optional<uint64_t> step = credit_.StepFor(steps_, position_);
    if (!step || !credited) return std::nullopt;
    ASSIGN_OR_RETURN(Batch batch, make_(position_++));
    batch.header.set_step(*step);
    batch.header.set_credited_ns(ToNanos(*credited));
    return batch;
  }

  void Cancel() override {
    credit_.Close();
    credit_.TakeAll();
  }

 private:
  const Steps steps_;
  Credit& credit_;
  const Maker make_;
  uint64_t position_ = 0;
};

class Emptied final : public BatchSource {
 public:
  explicit Emptied(std::unique_ptr<BatchSource> source) : source_(std::move(source)) {}

  NextBatch Next() override {
    ASSIGN_OR_RETURN(std::optional<Batch> batch, source_->Next());
    if (batch) {
      batch->payload.reset();
      batch->header.set_payload_bytes(0);
      batch->header.clear_tensors();
      batch->header.clear_keys();
      batch->header.clear_seeds();
    }
    return batch;
  }

  void Cancel() override { source_->Cancel(); }

 private:
  const std::unique_ptr<BatchSource> source_;
};

}  // namespace

std::unique_ptr<BatchSource> NewBlankSource(const Order& order, Credit& credit,
                                            BufferPool& buffers) {
  const Tensor::Type type = PixelType(order.recipe());
  Batch model;
  model.header.mutable_sample_ids()->Resize(static_cast<int>(order.recipe().batch_size()), 0);
  if (order.blank_records()) {
    model.AddTensor(kRecords, Tensor::UINT8, {order.blank_bytes()});
  } else {
    model.AddTensor(kImages, type,
                    {order.blank_bytes() / ElementBytes(type) / kChannels, kChannels});
  }
  model.header.set_payload_bytes(order.blank_bytes());
  return std::make_unique<MadeOnDemand>(order.steps(), credit,
                                        [model, &buffers](uint64_t) -> StatusOr<Batch> {
                                          Batch batch = model;
                                          RETURN_IF_ERROR(batch.Allocate(buffers));
                                          return batch;
                                        });
}

std::unique_ptr<BatchSource> NewReplaySource(std::vector<Batch> batches, const Steps& steps,
                                             Credit& credit) {
  for (Batch& batch : batches) {
    batch.header.clear_visits();
    batch.header.clear_traffic();
    batch.header.clear_server_cpu_seconds();
  }
  return std::make_unique<MadeOnDemand>(steps, credit,
                                        [batches = std::move(batches)](uint64_t position) {
                                          return batches[position % batches.size()];
                                        });
}

StatusOr<std::unique_ptr<BatchSource>> WithoutTensors(
    StatusOr<std::unique_ptr<BatchSource>> source) {
  RETURN_IF_ERROR(source.status());
  return std::make_unique<Emptied>(*std::move(source));
}

}  // namespace feedbench
