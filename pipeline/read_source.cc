#include "pipeline/read_source.h"

#include <algorithm>
#include <utility>

#include "common/machine.h"
#include "common/pacer.h"
#include "common/worker_pool.h"
#include "pipeline/dataset/block_shuffle.h"
#include "pipeline/dataset/cache_control.h"
#include "pipeline/fetcher.h"

namespace feedbench {
namespace {

// Before the first, every batch is late, because reading has only begun.
constexpr size_t kFirstSampleToSizeBy = 512;
constexpr size_t kLastSampleToSizeBy = 4096;

// Unpacked. 0 if no shard is compressed.
uint64_t LargestCompressedShard(const Dataset& dataset) {
  uint64_t largest = 0;
  for (uint32_t id = 0; dataset.summary.compressed_shards() > 0 && id < dataset.size(); ++id) {
    const Sample& sample = dataset.sample(id);
    if (dataset.index->IsCompressed(sample.object))
      largest = std::max(largest, sample.offset + sample.length);
  }
  return largest;
}

// With less than two compressed shards, one could not be fetched while another is used.
uint64_t ReadAheadBytes(const Order& order, uint64_t compressed_shard_bytes) {
  return std::max<uint64_t>(order.read_ahead_bytes() > 0 ? order.read_ahead_bytes() : 64 << 20,
                            2 * compressed_shard_bytes);
}

std::unique_ptr<Fetcher> NewFetcher(const Dataset& dataset, const Order& order) {
  const uint32_t reads = order.reads_in_flight();
  return (dataset.index->sharded ? NewBlockFetcher : NewSampleFetcher)(
      dataset, order.recipe(),
      reads > 0 ? dataset.store->NewReader(reads) : dataset.store->NewFittedReader());
}

class ReadSource final : public BatchSource {
 public:
  ReadSource(const Dataset& dataset, const Order& order, Credit& credit, BufferPool* buffers,
             std::optional<double> resident_share)
      : dataset_(dataset),
        steps_(order.steps()),
        budget_(ReadAheadBytes(order, LargestCompressedShard(dataset))),
        usual_bytes_(UsualBufferBytes(dataset.summary, order.recipe())),
        named_(order.keep_keys() ||
               (order.recipe().payload() == Recipe::ENCODED && !dataset.summary.opaque())),
        credit_(credit),
        resident_share_(resident_share),
        buffers_(buffers != nullptr ? *buffers : own_buffers_),
        fetcher_(NewFetcher(dataset, order)),
        pacer_(order.storage_limit()) {
    if (order.storage_limit() > 0) throttled_.emplace(throttle_.emplace(1, "throttle"), 1);
    upcoming_ = Plan();
  }

  ~ReadSource() override { pacer_.Cancel(); }

  NextBatch Next() override {
    if (!StepAt(steps_, taken_++)) return std::nullopt;
    const std::optional<Instant> credited = credit_.Take();
    if (!credited) return std::nullopt;
    // Reading begins with the first credit, so that the first batch's time includes it.
    if (submitted_ == 0) device_bytes_ = ProcessUsage().device_bytes();
    ReadAhead();
    const Instant wanted = Now();
    ASSIGN_OR_RETURN(std::optional<Batch> batch, read_.Next());
    SizeReads(*batch, wanted);
    batch->header.set_credited_ns(ToNanos(*credited));
    Account(*batch->header.mutable_traffic());
    ahead_bytes_ -= costs_.front();
    costs_.pop_front();
    ReadAhead();
    return batch;
  }

  void Cancel() override {
    read_.Abort(absl::CancelledError());
    credit_.Close();
  }

 private:
  struct Planned {
    Batch batch;
    Fetch fetch;
    std::vector<std::span<const Box>> boxes;
    // What it counts against the budget.
    uint64_t cost = 0;
  };

  // More reads than it takes to keep up would only crowd the store, and delay the next batch.
  void SizeReads(const Batch& batch, Instant wanted) {
    const bool sizing = samples_ >= kFirstSampleToSizeBy && samples_ < kLastSampleToSizeBy;
    samples_ += std::min(batch.samples(), kFirstSampleToSizeBy);
    if (sizing && FromNanos(batch.header.visits(0).ended_ns()) > wanted) fetcher_->reader().Hurry();
  }

  void Account(Traffic& traffic) {
    fetcher_->TakeTraffic(traffic);
    const uint64_t device_bytes = ProcessUsage().device_bytes();
    traffic.set_device_bytes(device_bytes - std::exchange(device_bytes_, device_bytes));
    if (taken_ == 1 && resident_share_) traffic.set_resident_share(*resident_share_);
  }

  // The next batch to submit, with its header. Null if there is none yet.
  std::shared_ptr<Planned> Plan() {
    const std::optional<uint64_t> step = credit_.StepFor(steps_, submitted_);
    if (!step) return nullptr;
    auto planned = std::make_shared<Planned>();
    planned->fetch =
        fetcher_->Plan(*step, steps_.count() > 0 && step == StepAt(steps_, steps_.count() - 1));
    Batch& batch = planned->batch;
    BatchHeader& header = batch.header;
    header.set_step(*step);
    header.set_encoding(dataset_.index->encoding);
    std::vector<uint64_t> splits = {0};
    for (const Schedule::Pick& pick : planned->fetch.picks) {
      header.add_sample_ids(pick.id);
      if (named_) {
        dataset_.AppendKey(pick.id, *header.mutable_keys());
        header.mutable_keys()->push_back('\n');
      }
      if (!dataset_.summary.opaque()) header.add_seeds(pick.seed);
      if (dataset_.index->has_boxes()) planned->boxes.push_back(dataset_.Boxes(pick.id));
      splits.push_back(splits.back() + dataset_.sample(pick.id).length);
    }
    header.set_stored_bytes(splits.back());
    batch.AddRaggedTensor(dataset_.summary.opaque() ? kRecords : kEncoded, Tensor::UINT8, splits);
    batch.AddTensor(kLabels, Tensor::INT64, {batch.samples()});
    if (dataset_.index->has_boxes()) AddBoxTensors(planned->boxes, batch);
    planned->cost = std::max({header.payload_bytes(), usual_bytes_, planned->fetch.block_bytes});
    return planned;
  }

  // One batch is always allowed, however large.
  void ReadAhead() {
    if (!upcoming_) upcoming_ = Plan();
    while (upcoming_ && (ahead_bytes_ == 0 || ahead_bytes_ + upcoming_->cost <= budget_)) {
      ahead_bytes_ += costs_.emplace_back(upcoming_->cost);
      if (throttled_) {
        throttled_->Push(
            {1,
             [this, samples = upcoming_->batch.samples()](size_t, size_t) {
               pacer_.Admit(samples);
             },
             [this, position = submitted_, planned = upcoming_] { Submit(position, planned); }});
      } else {
        Submit(submitted_, upcoming_);
      }
      ++submitted_;
      upcoming_ = Plan();
    }
  }

  void Submit(uint64_t position, const std::shared_ptr<Planned>& planned) {
    const Fetch fetch = std::move(planned->fetch);
    Batch& batch = planned->batch;
    if (Status status = batch.Allocate(buffers_, usual_bytes_); !status.ok()) {
      return read_.Put(position, std::move(status));
    }
    batch.ClearGaps();
    std::ranges::transform(batch.header.sample_ids(),
                           batch.Values<int64_t>(*batch.Find(kLabels)).begin(),
                           [this](uint64_t id) { return dataset_.sample(id).label; });
    if (dataset_.index->has_boxes()) WriteBoxes(planned->boxes, batch);
    fetch.start(batch.Bytes(batch.header.tensors(0)),
                [this, position, planned](const Status& status, Instant began) {
                  planned->batch.Leave(Visit::STORAGE, began);
                  read_.Put(position, status.ok() ? NextBatch(std::move(planned->batch)) : status);
                });
  }

  const Dataset& dataset_;
  const Steps steps_;
  const uint64_t budget_;
  const uint64_t usual_bytes_;
  // Keys go along only where there is no dataset to look them up in.
  const bool named_;
  Credit& credit_;
  const std::optional<double> resident_share_;

  uint64_t submitted_ = 0;
  uint64_t taken_ = 0;
  size_t samples_ = 0;
  // Of the batches submitted and not yet taken, and their sum.
  std::deque<uint64_t> costs_;
  uint64_t ahead_bytes_ = 0;
  uint64_t device_bytes_ = 0;
  BufferPool own_buffers_;
  BufferPool& buffers_;
  Sequencer read_;
  const std::unique_ptr<Fetcher> fetcher_;
  std::shared_ptr<Planned> upcoming_;

  Pacer pacer_;
  std::optional<WorkerPool> throttle_;
  std::optional<WorkerPool::Queue> throttled_;
};

}  // namespace

uint64_t ReadingBytes(const Dataset& dataset, const Order& order) {
  const uint64_t shard = LargestCompressedShard(dataset);
  const uint64_t ahead = ReadAheadBytes(order, shard);
  if (!dataset.index->sharded) return ahead;
  const BlockSettings settings(order.recipe());
  const auto window = std::min(std::max(settings.window_bytes, settings.block_bytes),
                               static_cast<uint64_t>(2 * dataset.summary.bytes()));
  return 2 * ahead + settings.lanes * std::max(window, shard);
}

// The floor keeps tiny batches from being read by the hundred thousand.
uint64_t UsualBufferBytes(const DatasetSummary& dataset, const Recipe& recipe) {
  constexpr double kHeadroom = 4.0 / 3;
  const double mean =
      dataset.bytes() / dataset.samples() * std::min(recipe.batch_size(), dataset.samples());
  return std::clamp<uint64_t>(static_cast<uint64_t>(kHeadroom * mean), 64 << 10, kMaxBatchBytes);
}

uint64_t BatchesReadAhead(const DatasetSummary& dataset, const Order& order) {
  const bool reads = order.scope() == Order::WHOLE || order.scope() == Order::STORAGE_ALONE;
  if (!reads || dataset.samples() == 0) return 0;
  // The largest is seldom over twice the mean.
  const double shard = 2 * MeanCompressedShardBytes(dataset);
  return 1 + ReadAheadBytes(order, static_cast<uint64_t>(shard)) /
                 UsualBufferBytes(dataset, order.recipe());
}

StatusOr<std::unique_ptr<BatchSource>> OpenReadSource(const Dataset& dataset, const Order& order,
                                                      Credit& credit, BufferPool* buffers) {
  ASSIGN_OR_RETURN(const std::optional<double> resident_share,
                   order.resumed() ? std::optional<double>() : PrepareCache(dataset));
  return std::make_unique<ReadSource>(dataset, order, credit, buffers, resident_share);
}

}  // namespace feedbench
