#include "pipeline/batch.h"

#include <xxhash.h>
#if __has_include(<xxh_x86dispatch.h>) && defined(__x86_64__)
// Redirects the calls to the widest vectors that the CPU has.
#include <xxh_x86dispatch.h>
#endif

#include <algorithm>

#include "common/text.h"
#include "common/units.h"
#include "pipeline/random.h"

namespace feedbench::pipeline {
namespace {

constexpr uint64_t kAlignment = 64;

// Anything over kMaxBatchBytes stands for "too large", so that no shape can overflow.
uint64_t TensorBytes(const Tensor& tensor) {
  uint64_t bytes = ElementBytes(tensor.type());
  for (const int64_t extent : tensor.shape()) {
    if (extent < 0 || __builtin_mul_overflow(bytes, extent, &bytes)) return kMaxBatchBytes + 1;
  }
  return bytes;
}

bool SplitsFit(const Tensor& tensor, int samples) {
  const auto& splits = tensor.row_splits();
  if (splits.empty()) return true;
  return splits.size() == samples + 1 && std::is_sorted(splits.begin(), splits.end()) &&
         splits[samples] <= static_cast<uint64_t>(tensor.shape(0));
}

}  // namespace

std::span<uint8_t> Batch::Bytes(const Tensor& tensor) const {
  return bytes().subspan(tensor.offset(), TensorBytes(tensor));
}

std::vector<std::string_view> Batch::Keys() const {
  std::vector<std::string_view> lines = Split(header.keys(), '\n');
  lines.pop_back();
  return lines;
}

const Tensor* Batch::Find(std::string_view name) const {
  for (const Tensor& tensor : header.tensors()) {
    if (tensor.name() == name) return &tensor;
  }
  return nullptr;
}

Tensor& Batch::AddTensor(std::string_view name, Tensor::Type type,
                         std::initializer_list<size_t> shape) {
  Tensor& tensor = *header.add_tensors();
  tensor.set_name(std::string(name));
  tensor.set_type(type);
  for (const size_t extent : shape) tensor.add_shape(static_cast<int64_t>(extent));
  tensor.set_offset((header.payload_bytes() + kAlignment - 1) / kAlignment * kAlignment);
  header.set_payload_bytes(tensor.offset() + TensorBytes(tensor));
  return tensor;
}

void Batch::AddRaggedTensor(std::string_view name, Tensor::Type type,
                            std::span<const uint64_t> splits, size_t columns) {
  Tensor& tensor = columns > 0 ? AddTensor(name, type, {splits.back(), columns})
                               : AddTensor(name, type, {splits.back()});
  tensor.mutable_row_splits()->Add(splits.begin(), splits.end());
}

Status Batch::Allocate(BufferPool& pool, uint64_t least_bytes) {
  const uint64_t size = header.payload_bytes();
  payload = size <= kMaxBatchBytes ? pool.Acquire(std::max(size, least_bytes)) : nullptr;
  if (payload) return {};
  return Error(StatusCode::kResourceExhausted, "a batch of {} {}\nLower --batch-size.",
               FormatBytes(static_cast<double>(size)),
               size > kMaxBatchBytes ? "is over the limit of 4 GiB" : "does not fit in memory");
}

void Batch::ClearGaps() const {
  uint8_t* end_of_last = payload.get();
  for (const Tensor& tensor : header.tensors()) {
    const std::span<uint8_t> own = Bytes(tensor);
    std::fill(end_of_last, own.data(), 0);
    end_of_last = own.data() + own.size();
  }
}

void Batch::Leave(StageSpan::Stage stage, Instant began) {
  StageSpan& span = *header.add_stage_spans();
  span.set_stage(stage);
  span.set_began_ns(ToNanos(began));
  span.set_ended_ns(ToNanos(Now()));
}

void AddBoxTensors(const BoxLists& lists, Batch& batch) {
  std::vector<uint64_t> splits = {0};
  for (const std::span<const Box> list : lists) splits.push_back(splits.back() + list.size());
  batch.AddRaggedTensor(kBoxes, Tensor::FLOAT32, splits, 4);
  batch.AddRaggedTensor(kBoxLabels, Tensor::INT64, splits);
  batch.AddRaggedTensor(kBoxCrowd, Tensor::UINT8, splits);
}

void WriteBoxes(const BoxLists& lists, const Batch& batch) {
  float* coordinates = batch.Values<float>(*batch.Find(kBoxes)).data();
  int64_t* labels = batch.Values<int64_t>(*batch.Find(kBoxLabels)).data();
  uint8_t* crowd = batch.Bytes(*batch.Find(kBoxCrowd)).data();
  for (const std::span<const Box> list : lists) {
    for (const Box& box : list) {
      for (const float value : {box.x, box.y, box.width, box.height}) *coordinates++ = value;
      *labels++ = box.label;
      *crowd++ = box.crowd ? 1 : 0;
    }
  }
}

StatusOr<std::vector<Box>> ReadBoxes(const Batch& batch) {
  std::vector<Box> all;
  const Tensor* boxes = batch.Find(kBoxes);
  if (boxes == nullptr) return all;
  const std::span<const float> at = batch.Values<float>(*boxes);
  const Tensor* label_tensor = batch.Find(kBoxLabels);
  const Tensor* crowd_tensor = batch.Find(kBoxCrowd);
  const auto& splits = boxes->row_splits();
  if (label_tensor == nullptr || crowd_tensor == nullptr ||
      splits.size() != batch.header.sample_ids_size() + 1 ||
      *splits.rbegin() > std::min({at.size() / 4, batch.Values<int64_t>(*label_tensor).size(),
                                   batch.Bytes(*crowd_tensor).size()})) {
    return Error(StatusCode::kDataLoss, "the boxes of batch {} do not add up", batch.header.step());
  }
  const std::span<const int64_t> labels = batch.Values<int64_t>(*label_tensor);
  const std::span<const uint8_t> crowd = batch.Bytes(*crowd_tensor);
  all.reserve(*splits.rbegin());
  for (uint64_t i = 0; i < *splits.rbegin(); ++i) {
    all.push_back({at[4 * i], at[4 * i + 1], at[4 * i + 2], at[4 * i + 3],
                   static_cast<int32_t>(labels[i]), crowd[i] != 0});
  }
  return all;
}

size_t ElementBytes(Tensor::Type type) {
  return type == Tensor::INT64 ? sizeof(int64_t) : type == Tensor::FLOAT32 ? sizeof(float) : 1;
}

Status CheckHeader(const BatchHeader& header) {
  const uint64_t size = header.payload_bytes();
  for (const Tensor& tensor : header.tensors()) {
    if (!Tensor::Type_IsValid(tensor.type()) || tensor.shape().empty() || tensor.offset() > size ||
        tensor.offset() % kAlignment != 0 || TensorBytes(tensor) > size - tensor.offset() ||
        !SplitsFit(tensor, header.sample_ids_size())) {
      return Error(StatusCode::kDataLoss, "the tensor '{}' does not fit its batch",
                   Printable(tensor.name()));
    }
  }
  for (const StageSpan& span : header.stage_spans()) {
    if (!StageSpan::Stage_IsValid(span.stage())) {
      return Error(StatusCode::kDataLoss, "a batch's timeline has an unknown stage");
    }
  }
  return {};
}

uint64_t HashBatch(const Batch& batch, const Schedule& schedule, uint64_t rank) {
  const uint64_t step = batch.header.step();
  uint64_t hash = DeriveSeed({schedule.Epoch(step), rank, step % schedule.steps_per_epoch()});
  for (const Tensor& tensor : batch.header.tensors()) {
    const std::span<const uint8_t> bytes = batch.Bytes(tensor);
    hash = XXH3_64bits_withSeed(bytes.data(), bytes.size(), hash);
  }
  return hash;
}

}  // namespace feedbench::pipeline
