#include "pipeline/collation.h"

#include <cstring>
#include <utility>

#include "pipeline/image/view.h"

namespace feedbench {

Collation::Collation(Batch encoded, const Order& order)
    : order_(order), type_(PixelType(order.recipe())), encoded_(std::move(encoded)) {
  const BatchHeader& header = encoded_.header;
  const int count = header.sample_ids_size();
  const Tensor* stored = encoded_.Find(kEncoded);
  const Tensor* labels = encoded_.Find(kLabels);
  if (count == 0 || stored == nullptr || labels == nullptr || stored->shape_size() != 1 ||
      stored->row_splits_size() != count + 1 || std::ssize(encoded_.Integers(*labels)) != count ||
      header.seeds_size() != count || header.keys_size() != count) {
    status_ = Error(StatusCode::kDataLoss, "batch {} is not an encoded batch", header.step());
    return;
  }
  for (int i = 0; i < count; ++i) {
    const uint64_t begin = stored->row_splits(i);
    slots_.push_back({encoded_.Bytes(*stored).subspan(begin, stored->row_splits(i + 1) - begin)});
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

void Collation::Decode(size_t sample, Transformer& transformer) {
  Slot& slot = slots_[sample];
  if (!status_.ok() || !slot.status.ok()) return;
  slot.status = transformer.Apply(slot.stored, encoded_.header.seeds(static_cast<int>(sample)),
                                  decoded_.payload.get() + slot.offset);
}

StatusOr<Batch> Collation::Finish() {
  RETURN_IF_ERROR(status_);
  const BatchHeader& from = encoded_.header;
  BatchHeader& to = decoded_.header;
  const std::span<const int64_t> stored_labels = encoded_.Integers(*encoded_.Find(kLabels));
  std::vector<int64_t> labels;
  std::vector<int64_t> sizes;
  size_t filled = 0;
  for (int i = 0; i < std::ssize(slots_); ++i) {
    const Slot& slot = slots_[i];
    if (!slot.status.ok()) {
      const std::string reason = fmt::format("{}: {}", from.keys(i), Message(slot.status));
      if (!order_.recipe().skip_bad_samples()) {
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
    if (order_.keep_keys()) to.add_keys(from.keys(i));
    labels.push_back(stored_labels[i]);
    sizes.insert(sizes.end(), {slot.size.height, slot.size.width});
  }

  LayOut();
  decoded_.ClearGaps();
  std::ranges::copy(labels, decoded_.Integers(*decoded_.Find(kLabels)).begin());
  if (const Tensor* tensor = decoded_.Find(kImageSizes)) {
    std::ranges::copy(sizes, decoded_.Integers(*tensor).begin());
  }
  to.set_step(from.step());
  to.set_stored_bytes(from.stored_bytes());
  to.set_credited_ns(from.credited_ns());
  *to.mutable_visits() = from.visits();
  to.set_server_cpu_seconds(from.server_cpu_seconds());
  encoded_ = {};
  decoded_.Leave(Visit::DECODE, began_);
  return std::move(decoded_);
}

size_t Collation::SlotBytes(const Slot& slot) const {
  return slot.size.pixels() * kChannels * ElementBytes(type_);
}

void Collation::LayOut() {
  decoded_.header.clear_tensors();
  decoded_.header.set_payload_bytes(0);
  std::vector<uint64_t> splits = {0};
  for (const Slot& slot : slots_) {
    if (slot.status.ok()) splits.push_back(splits.back() + slot.size.pixels());
  }
  const size_t count = splits.size() - 1;
  if (order_.recipe().transform() == Recipe::NONE) {
    decoded_.AddTensor(kImages, type_, {splits.back(), kChannels})
        .mutable_row_splits()
        ->Add(splits.begin(), splits.end());
    decoded_.AddTensor(kImageSizes, Tensor::INT64, {count, 2});
  } else {
    decoded_.AddTensor(kImages, type_, {count, kCropSide, kCropSide, kChannels});
  }
  decoded_.AddTensor(kLabels, Tensor::INT64, {count});
}

}  // namespace feedbench
