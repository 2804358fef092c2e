#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "common/buffer_pool.h"
#include "common/status.h"
#include "pipeline/batch.h"
#include "pipeline/dataset/dataset.h"
#include "pipeline/transform/transformer.h"

namespace feedbench::pipeline {

// One batch on its way from encoded to decoded. Each sample is decoded straight into its place.
// Call Begin, then Decode for every sample, from any threads, then Finish.
class Collation {
 public:
  // `dataset` names a bad sample, and may be null if the batch has keys. It and the spec must
  // outlive the collation.
  Collation(Batch encoded, const Dataset* dataset, const BatchSpec& spec,
            const Transform& transform);

  Collation(Collation&&) = default;

  size_t samples() const { return slots_.size(); }

  // Lays the decoded batch out, and takes its buffer.
  void Begin(const Transformer& transformer, BufferPool& buffers);

  void Decode(size_t sample, const Transformer& transformer);

  // Fails for the first bad sample, or closes the gaps that the bad ones left.
  StatusOr<Batch> Finish();

 private:
  struct Slot {
    StoredImage stored;
    // Its part of `boxes_`.
    std::span<Box> boxes;
    Size size;
    size_t offset = 0;
    Status status;
  };

  std::string Key(int sample) const;
  size_t SlotBytes(const Slot& slot) const;
  // Describes the tensors of the samples that are still good, and returns those samples' boxes.
  BoxLists LayOut();

  const Dataset* const dataset_;
  const BatchSpec& spec_;
  const std::optional<Size> fixed_size_;
  const Tensor::Type type_;
  Batch encoded_;
  Batch decoded_;
  std::vector<Box> boxes_;
  std::vector<Slot> slots_;
  Instant began_ = Now();
  Status status_;
};

}  // namespace feedbench::pipeline
