#include "pipeline/read_source.h"

#include <algorithm>
#include <utility>

#include "common/text.h"
#include "pipeline/dataset/schedule.h"
#include "pipeline/storage/readers.h"

namespace feedbench {
namespace {

// A buffer that nearly every batch fits, so that memory is the same in every epoch. The floor keeps
// tiny batches from being read by the hundred thousand.
uint64_t UsualBufferBytes(const DatasetSummary& dataset, const Recipe& recipe) {
  constexpr double kHeadroom = 4.0 / 3;
  const double mean =
      dataset.bytes() / dataset.samples() * std::min(recipe.batch_size(), dataset.samples());
  return std::clamp<uint64_t>(static_cast<uint64_t>(kHeadroom * mean), 64 << 10, kMaxBatchBytes);
}

class ReadSource final : public BatchSource {
 public:
  ReadSource(const Dataset& dataset, const Order& order, Credit& credit)
      : index_(dataset.index),
        steps_(order.steps()),
        schedule_(index_.samples.size(), order.recipe()),
        budget_(ReadAheadBytes(order)),
        usual_bytes_(UsualBufferBytes(dataset.summary, order.recipe())),
        credit_(credit),
        reader_(dataset.store->NewReader(order.reads_in_flight() > 0
                                             ? order.reads_in_flight()
                                             : DefaultReadsInFlight(dataset.summary.store()))) {
    if (order.storage_limit() > 0) {
      reader_ = ThrottleReader(std::move(reader_), order.storage_limit());
    }
    upcoming_ = Plan();
  }

  NextBatch Next() override {
    if (!StepAt(steps_, taken_++)) return std::nullopt;
    const std::optional<Instant> credited = credit_.Take();
    if (!credited) return std::nullopt;
    // Reading begins with the first credit, so that the first batch's time includes it.
    if (submitted_ == 0) ReadAhead();
    ASSIGN_OR_RETURN(std::optional<Batch> batch, read_.Next());
    batch->header.set_credited_ns(ToNanos(*credited));
    ahead_bytes_ -= Cost(*batch);
    ReadAhead();
    return batch;
  }

  void Cancel() override {
    read_.Abort(absl::CancelledError());
    credit_.Close();
  }

 private:
  // What a batch counts against the budget.
  uint64_t Cost(const Batch& batch) const {
    return std::max(batch.header.payload_bytes(), usual_bytes_);
  }

  // The header of the next batch to submit, if there is one.
  std::optional<Batch> Plan() const {
    const std::optional<uint64_t> step = StepAt(steps_, submitted_);
    if (!step) return std::nullopt;
    Batch batch;
    BatchHeader& header = batch.header;
    header.set_step(*step);
    std::vector<uint64_t> splits = {0};
    for (const Schedule::Pick& pick : schedule_.Picks(*step)) {
      const Sample& sample = index_.samples[pick.id];
      header.add_sample_ids(pick.id);
      header.add_seeds(pick.seed);
      header.add_keys(Printable(index_.objects[sample.object].key));
      splits.push_back(splits.back() + sample.length);
    }
    header.set_stored_bytes(splits.back());
    batch.AddTensor(kEncoded, Tensor::UINT8, {splits.back()})
        .mutable_row_splits()
        ->Add(splits.begin(), splits.end());
    batch.AddTensor(kLabels, Tensor::INT64, {batch.samples()});
    return batch;
  }

  // One batch is always allowed, however large.
  void ReadAhead() {
    while (upcoming_ && (ahead_bytes_ == 0 || ahead_bytes_ + Cost(*upcoming_) <= budget_)) {
      ahead_bytes_ += Cost(*upcoming_);
      Submit(submitted_++, std::make_shared<Batch>(*std::move(upcoming_)));
      upcoming_ = Plan();
    }
  }

  void Submit(uint64_t position, const std::shared_ptr<Batch>& batch) {
    if (Status status = batch->Allocate(buffers_, usual_bytes_); !status.ok()) {
      return read_.Put(position, std::move(status));
    }
    batch->ClearGaps();
    const std::span<int64_t> labels = batch->Integers(*batch->Find(kLabels));
    std::span<uint8_t> unfilled = batch->Bytes(*batch->Find(kEncoded));
    std::vector<Read> reads;
    for (const uint64_t id : batch->header.sample_ids()) {
      const Sample& sample = index_.samples[id];
      labels[reads.size()] = sample.label;
      reads.push_back(
          {&index_.objects[sample.object], sample.offset, unfilled.first(sample.length)});
      unfilled = unfilled.subspan(sample.length);
    }
    reader_->Submit(std::move(reads), [this, position, batch](const Status& status, Instant began) {
      batch->Leave(Visit::STORAGE, began);
      read_.Put(position, status.ok() ? NextBatch(std::move(*batch)) : status);
    });
  }

  const Index& index_;
  const Steps steps_;
  const Schedule schedule_;
  const uint64_t budget_;
  const uint64_t usual_bytes_;
  Credit& credit_;

  std::optional<Batch> upcoming_;
  uint64_t submitted_ = 0;
  uint64_t taken_ = 0;
  uint64_t ahead_bytes_ = 0;
  BufferPool buffers_;
  Sequencer read_;
  std::unique_ptr<Reader> reader_;
};

}  // namespace

std::unique_ptr<BatchSource> NewReadSource(const Dataset& dataset, const Order& order,
                                           Credit& credit) {
  return std::make_unique<ReadSource>(dataset, order, credit);
}

}  // namespace feedbench
