#include "pipeline/collation.h"

#include <algorithm>
#include <cstring>
#include <utility>

namespace feedbench::pipeline {

Collation::Collation(Batch encoded, const Dataset* dataset, const BatchSpec& spec,
                     const Transform& transform)
    : dataset_(dataset),
      spec_(spec),
      fixed_size_(transform.fixed_size),
      type_(PixelType(spec.recipe())),
      encoded_(std::move(encoded)) {
  const BatchHeader& header = encoded_.header;
  const int count = header.sample_ids_size();
  const Tensor* stored = encoded_.Find(kEncoded);
  const Tensor* labels = encoded_.Find(kLabels);
  if (count == 0 || stored == nullptr || labels == nullptr || stored->shape_size() != 1 ||
      stored->row_splits_size() != count + 1 ||
      std::ssize(encoded_.Values<int64_t>(*labels)) != count || header.seeds_size() != count ||
      (dataset == nullptr && std::ranges::count(header.keys(), '\n') != count)) {
    status_ = Error(StatusCode::kDataLoss, "batch {} is not an encoded batch", header.step());
    return;
  }
  StatusOr<std::vector<Box>> boxes = ReadBoxes(encoded_);
  status_ = boxes.status();
  if (!boxes.ok()) return;
  boxes_ = *std::move(boxes);
  const Tensor* boxed = encoded_.Find(kBoxes);
  slots_.reserve(count);
  for (int i = 0; i < count; ++i) {
    const Bytes bytes =
        encoded_.Bytes(*stored).first(stored->row_splits(i + 1)).subspan(stored->row_splits(i));
    slots_.push_back({{bytes, header.encoding(), header.seeds(i)}});
    if (boxed == nullptr) continue;
    slots_.back().boxes =
        std::span(boxes_).first(boxed->row_splits(i + 1)).subspan(boxed->row_splits(i));
  }
}

void Collation::Begin(const Transformer& transformer, BufferPool& buffers) {
  began_ = Now();
  size_t offset = 0;
  for (Slot& slot : slots_) {
    const StatusOr<Size> size = transformer.OutputSize(slot.stored);
    slot.status = size.status();
    slot.size = size.value_or(Size{});
    slot.offset = std::exchange(offset, offset + SlotBytes(slot));
  }
  LayOut();
  status_ = decoded_.Allocate(buffers);
}

void Collation::Decode(size_t sample, const Transformer& transformer) {
  Slot& slot = slots_[sample];
  if (!status_.ok() || !slot.status.ok()) return;
  slot.status = transformer.Apply(slot.stored, slot.boxes, decoded_.payload.get() + slot.offset);
}

StatusOr<Batch> Collation::Finish() {
  RETURN_IF_ERROR(status_);
  const BatchHeader& from = encoded_.header;
  BatchHeader& to = decoded_.header;
  const std::span<const int64_t> stored_labels = encoded_.Values<int64_t>(*encoded_.Find(kLabels));
  std::vector<int64_t> labels;
  std::vector<int64_t> sizes;
  size_t filled = 0;
  for (int i = 0; i < std::ssize(slots_); ++i) {
    const Slot& slot = slots_[i];
    if (!slot.status.ok()) {
      const std::string reason = fmt::format("{}: {}", Key(i), Message(slot.status));
      if (!spec_.recipe().skip_bad_samples()) {
        return Error(slot.status.code(),
                     "decoding {}\nTo go on without such samples, pass --on-bad-sample skip.",
                     reason);
      }
      SkippedSample& skipped = *to.add_skipped();
      skipped.set_id(from.sample_ids(i));
      skipped.set_reason(reason);
      continue;
    }
    uint8_t* images = decoded_.payload.get();
    if (filled != slot.offset) std::memmove(images + filled, images + slot.offset, SlotBytes(slot));
    filled += SlotBytes(slot);
    to.add_sample_ids(from.sample_ids(i));
    if (spec_.keep_keys()) to.mutable_keys()->append(Key(i)).push_back('\n');
    labels.push_back(stored_labels[i]);
    sizes.insert(sizes.end(), {slot.size.height, slot.size.width});
  }

  const BoxLists boxes = LayOut();
  decoded_.ClearGaps();
  if (decoded_.Find(kBoxes) != nullptr) WriteBoxes(boxes, decoded_);
  std::ranges::copy(labels, decoded_.Values<int64_t>(*decoded_.Find(kLabels)).begin());
  if (const Tensor* tensor = decoded_.Find(kImageSizes)) {
    std::ranges::copy(sizes, decoded_.Values<int64_t>(*tensor).begin());
  }
  to.set_step(from.step());
  to.set_stored_bytes(from.stored_bytes());
  if (from.has_traffic()) *to.mutable_traffic() = from.traffic();
  to.set_credited_ns(from.credited_ns());
  *to.mutable_stage_spans() = from.stage_spans();
  to.set_server_cpu_seconds(from.server_cpu_seconds());
  to.set_server_resident_bytes(from.server_resident_bytes());
  to.set_credit_held_back(from.credit_held_back());
  encoded_ = {};
  decoded_.Leave(StageSpan::DECODE, began_);
  return std::move(decoded_);
}

std::string Collation::Key(int sample) const {
  return dataset_ != nullptr ? dataset_->Key(encoded_.header.sample_ids(sample))
                             : std::string(encoded_.Keys()[sample]);
}

size_t Collation::SlotBytes(const Slot& slot) const {
  return slot.size.pixels() * kChannels * ElementBytes(type_);
}

BoxLists Collation::LayOut() {
  decoded_.header.clear_tensors();
  decoded_.header.set_payload_bytes(0);
  std::vector<uint64_t> splits = {0};
  BoxLists boxes;
  for (const Slot& slot : slots_) {
    if (!slot.status.ok()) continue;
    splits.push_back(splits.back() + slot.size.pixels());
    boxes.emplace_back(slot.boxes);
  }
  const size_t count = boxes.size();
  if (fixed_size_) {
    const auto [width, height] = *fixed_size_;
    decoded_.AddTensor(kImages, type_,
                       {count, static_cast<size_t>(height), static_cast<size_t>(width), kChannels});
  } else {
    decoded_.AddRaggedTensor(kImages, type_, splits, kChannels);
    decoded_.AddTensor(kImageSizes, Tensor::INT64, {count, 2});
  }
  decoded_.AddTensor(kLabels, Tensor::INT64, {count});
  if (encoded_.Find(kBoxes) != nullptr) AddBoxTensors(boxes, decoded_);
  return boxes;
}

}  // namespace feedbench::pipeline
