#pragma once

#include <cstdint>
#include <initializer_list>
#include <span>
#include <string_view>
#include <vector>

#include "common/buffer_pool.h"
#include "common/clock.h"
#include "common/status.h"
#include "pipeline/dataset/schedule.h"
#include "pipeline/image/box.h"
#include "protos/batch.pb.h"

namespace feedbench::pipeline {

inline constexpr uint64_t kMaxBatchBytes = uint64_t{4} << 30;

// The tensors' names. docs/protocol.md gives their shapes.
inline constexpr std::string_view kImages = "images";
inline constexpr std::string_view kImageSizes = "image_sizes";
inline constexpr std::string_view kEncoded = "encoded";
inline constexpr std::string_view kRecords = "records";
inline constexpr std::string_view kLabels = "labels";
inline constexpr std::string_view kBoxes = "boxes";
inline constexpr std::string_view kBoxLabels = "box_labels";
inline constexpr std::string_view kBoxCrowd = "box_crowd";

// Named, typed and possibly ragged tensors in one buffer, and the header that describes them.
struct Batch {
  size_t samples() const { return header.sample_ids_size(); }
  std::span<uint8_t> bytes() const { return {payload.get(), header.payload_bytes()}; }
  std::span<uint8_t> Bytes(const Tensor& tensor) const;
  template <typename Value>
  std::span<Value> Values(const Tensor& tensor) const {
    const std::span<uint8_t> raw = Bytes(tensor);
    return {reinterpret_cast<Value*>(raw.data()), raw.size() / sizeof(Value)};
  }

  // The header's keys, which point into it. Empty if it has none.
  std::vector<std::string_view> Keys() const;

  // Null if there is none of that name.
  const Tensor* Find(std::string_view name) const;

  // Describes one more tensor, aligned, after the others.
  Tensor& AddTensor(std::string_view name, Tensor::Type type, std::initializer_list<size_t> shape);

  // `splits` starts with 0. With `columns`, a row has that many values, and otherwise it is one.
  void AddRaggedTensor(std::string_view name, Tensor::Type type, std::span<const uint64_t> splits,
                       size_t columns = 0);

  // Takes a payload of the size that the header gives, unless that is over kMaxBatchBytes, in a
  // buffer of at least `least_bytes`.
  Status Allocate(BufferPool& pool, uint64_t least_bytes = 0);

  // Overwrites the gaps between tensors, which would otherwise hold a part of an earlier batch.
  void ClearGaps() const;

  // Records that `stage` began on the batch then, and has just finished.
  void Leave(StageSpan::Stage stage, Instant began);

  BatchHeader header;
  Buffer payload;
};

// The three tensors of boxes, from a list for each sample: first describe them, and once the batch
// is allocated, write them.
using BoxLists = std::vector<std::span<const Box>>;
void AddBoxTensors(const BoxLists& lists, Batch& batch);
void WriteBoxes(const BoxLists& lists, const Batch& batch);

// All the samples' boxes, which the row splits of kBoxes divide. Empty if the batch has no such
// tensors. Its header must have been checked.
StatusOr<std::vector<Box>> ReadBoxes(const Batch& batch);

size_t ElementBytes(Tensor::Type type);

// Of the decoded images.
inline Tensor::Type PixelType(const Recipe& recipe) {
  return recipe.payload() == Recipe::FLOAT32 ? Tensor::FLOAT32 : Tensor::UINT8;
}

// Whether a header from another process describes tensors that lie within its payload.
Status CheckHeader(const BatchHeader& header);

// Of the tensors' bytes, keyed by the batch's place in the run: its epoch, rank and index.
uint64_t HashBatch(const Batch& batch, const Schedule& schedule, uint64_t rank);

}  // namespace feedbench::pipeline
