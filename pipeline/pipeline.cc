#include "pipeline/pipeline.h"

#include <algorithm>
#include <cmath>
#include <utility>
#include <vector>

#include "pipeline/cut_source.h"
#include "pipeline/decode_source.h"
#include "pipeline/read_source.h"
#include "pipeline/transform/transform.h"
#include "pipeline/trivial_sources.h"

namespace feedbench {
namespace {

constexpr uint32_t kMaxBatchSize = 65536;
constexpr uint32_t kMaxReadsInFlight = 1024;
constexpr uint32_t kMaxLanes = 1024;
constexpr uint64_t kMaxReadAheadBytes = uint64_t{2} << 30;
constexpr double kLeastLimit = 0.01;

// Decoding alone goes over this much, whichever comes first: enough for its mean cost to be within
// a few percent of the dataset's.
constexpr size_t kReplaySamples = 512;
constexpr uint64_t kReplayBytes = 64 << 20;

StatusOr<std::vector<Batch>> GatherForReplay(const SourceOpener& open_encoded, Order order) {
  order.set_scope(Order::WHOLE);
  order.mutable_steps()->clear_assigned();
  order.clear_storage_limit();
  order.clear_network_limit();
  const uint32_t batch_size = order.recipe().batch_size();
  order.mutable_steps()->set_count((kReplaySamples + batch_size - 1) / batch_size);
  Credit credit;
  ASSIGN_OR_RETURN(const std::unique_ptr<BatchSource> source, open_encoded(order, credit));
  std::vector<Batch> batches;
  for (uint64_t bytes = 0; bytes < kReplayBytes; bytes += batches.back().header.stored_bytes()) {
    // Two for each one received, so that distance costs few round trips.
    credit.Grant(2);
    ASSIGN_OR_RETURN(std::optional<Batch> batch, source->Next());
    if (!batch) break;
    batches.push_back(*std::move(batch));
  }
  return batches;
}

StatusOr<std::unique_ptr<BatchSource>> OpenDecodeStage(const SourceOpener& open_encoded,
                                                       const Dataset* dataset, const Order& order,
                                                       const Resources& resources) {
  const auto decode = [&](std::unique_ptr<BatchSource> encoded) {
    return NewDecodeSource(std::move(encoded), dataset, order, resources.workers,
                           resources.buffers);
  };
  if (order.scope() == Order::DECODE_ALONE) {
    ASSIGN_OR_RETURN(std::vector<Batch> batches, GatherForReplay(open_encoded, order));
    return WithoutTensors(
        decode(NewReplaySource(std::move(batches), order.steps(), resources.credit)));
  }
  ASSIGN_OR_RETURN(std::unique_ptr<BatchSource> encoded, open_encoded(order, resources.credit));
  return decode(std::move(encoded));
}

}  // namespace

Status CheckOrder(const Order& order) {
  const Recipe& recipe = order.recipe();
  if (!Recipe::Payload_IsValid(recipe.payload()) || !Order::Scope_IsValid(order.scope())) {
    return UsageError("the payload or scope is unknown to this version");
  }
  RETURN_IF_ERROR(Annotate(Transform::Parse(recipe.transform()).status(), "the transform"));
  if (recipe.lanes() > kMaxLanes) return UsageError("there may be at most {} lanes", kMaxLanes);
  if (recipe.batch_size() == 0 || recipe.batch_size() > kMaxBatchSize) {
    return UsageError("the batch size must be from 1 to {}", kMaxBatchSize);
  }
  if (recipe.rank() >= std::max(recipe.ranks(), 1U)) {
    return UsageError("there is no rank {} among {}", recipe.rank(), recipe.ranks());
  }
  if (order.reads_in_flight() > kMaxReadsInFlight ||
      order.read_ahead_bytes() > kMaxReadAheadBytes) {
    return UsageError("the limits are {} reads in flight and 2 GiB of read-ahead",
                      kMaxReadsInFlight);
  }
  for (const double limit : {order.storage_limit(), order.decode_limit(), order.network_limit()}) {
    if (limit != 0 && (std::isnan(limit) || limit < kLeastLimit)) {
      return UsageError("a stage's limit must be at least {} samples a second", kLeastLimit);
    }
  }
  if (ExpectedBatchBytes(nullptr, order) > kMaxBatchBytes) {
    return UsageError("a batch would be over the limit of 4 GiB\nLower --batch-size.");
  }
  return {};
}

uint64_t ExpectedBatchBytes(const Dataset* dataset, const Order& order) {
  const Recipe& recipe = order.recipe();
  if (order.scope() == Order::BLANK) return order.blank_bytes();
  if (order.scope() == Order::STORAGE_ALONE) return 0;
  const std::optional<Size> size =
      Transform::Parse(recipe.transform()).value_or(Transform()).fixed_size;
  if (size && recipe.payload() != Recipe::ENCODED &&
      (dataset == nullptr || !dataset->summary.opaque())) {
    return recipe.batch_size() * size->pixels() * kChannels * ElementBytes(PixelType(recipe));
  }
  if (dataset == nullptr) return 0;
  const uint64_t mean =
      static_cast<uint64_t>(dataset->summary.bytes()) / dataset->summary.samples();
  const bool cut = dataset->summary.opaque() && recipe.cut_bytes() > 0;
  return (cut ? std::min<uint64_t>(mean, recipe.cut_bytes()) : mean) * recipe.batch_size();
}

StatusOr<std::unique_ptr<BatchSource>> OpenPipeline(const Dataset* dataset, const Order& order,
                                                    const Resources& resources) {
  RETURN_IF_ERROR(CheckOrder(order));
  if (order.scope() == Order::BLANK) {
    return NewBlankSource(order, resources.credit, resources.buffers);
  }
  const auto read = [dataset](const Order& encoded, Credit& credit) {
    return OpenReadSource(*dataset, encoded, credit);
  };
  if (order.scope() == Order::STORAGE_ALONE) return WithoutTensors(read(order, resources.credit));
  if (dataset->summary.opaque()) {
    if (order.recipe().cut_bytes() == 0)
      return OpenReadSource(*dataset, order, resources.credit, &resources.buffers);
    ASSIGN_OR_RETURN(std::unique_ptr<BatchSource> whole, read(order, resources.credit));
    return CutRecords(std::move(whole), order.recipe().cut_bytes(), resources.buffers);
  }
  if (order.recipe().payload() == Recipe::ENCODED) return read(order, resources.credit);
  return OpenDecodeStage(read, dataset, order, resources);
}

StatusOr<std::unique_ptr<BatchSource>> OpenDecoder(const SourceOpener& open_encoded,
                                                   const Order& order, const Resources& resources) {
  return OpenDecodeStage(open_encoded, /*dataset=*/nullptr, order, resources);
}

}  // namespace feedbench
