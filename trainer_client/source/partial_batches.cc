#include "trainer_client/source/partial_batches.h"

#include <algorithm>
#include <utility>

namespace feedbench::trainer_client {

StatusOr<std::span<uint8_t>> PartialBatches::Begin(const Part& part,
                                                   std::optional<BatchHeader> header) {
  const uint64_t total = part.payload_bytes();
  if (part_bytes_ == 0 || part.offset() % part_bytes_ != 0 || part.offset() >= total ||
      header.has_value() != (part.offset() == 0) || (header && header->payload_bytes() != total)) {
    return MalformedReply();
  }
  const std::scoped_lock lock(mutex_);
  Partial& partial = partials_[part.step()];
  pipeline::Batch& batch = partial.batch;
  if (!batch.payload) {
    batch.header.set_payload_bytes(total);
    RETURN_IF_ERROR(batch.Allocate(buffers_));
    partial.parts_left = (total + part_bytes_ - 1) / part_bytes_;
  }
  if (batch.header.payload_bytes() != total || !partial.begun.insert(part.offset()).second)
    return MalformedReply();
  if (header) batch.header = *std::move(header);
  return batch.bytes().subspan(part.offset(), std::min(part_bytes_, total - part.offset()));
}

std::optional<pipeline::Batch> PartialBatches::End(const Part& part) {
  const std::scoped_lock lock(mutex_);
  if (--partials_.at(part.step()).parts_left > 0) return std::nullopt;
  return std::move(partials_.extract(part.step()).mapped().batch);
}

}  // namespace feedbench::trainer_client
