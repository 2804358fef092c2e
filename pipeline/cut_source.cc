#include "pipeline/cut_source.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "common/bytes.h"

namespace feedbench {
namespace {

class CutSource final : public BatchSource {
 public:
  CutSource(std::unique_ptr<BatchSource> records, uint32_t bytes, BufferPool& buffers)
      : records_(std::move(records)), bytes_(bytes), buffers_(buffers) {}

  NextBatch Next() override {
    ASSIGN_OR_RETURN(std::optional<Batch> whole, records_->Next());
    if (!whole) return std::nullopt;
    const Instant began = Now();
    const Tensor records = *whole->Find(kRecords);
    const Bytes stored = whole->Bytes(records);
    const Bytes labels = whole->Bytes(*whole->Find(kLabels));
    std::vector<uint64_t> splits = {0};
    for (int i = 1; i < records.row_splits_size(); ++i) {
      splits.push_back(splits.back() +
                       std::min(bytes_, records.row_splits(i) - records.row_splits(i - 1)));
    }

    // A copy would allocate for each sample's key.
    Batch cut{std::move(whole->header)};
    cut.header.clear_tensors();
    cut.header.clear_payload_bytes();
    cut.AddRaggedTensor(kRecords, Tensor::UINT8, splits);
    cut.AddTensor(kLabels, Tensor::INT64, {cut.samples()});
    RETURN_IF_ERROR(cut.Allocate(buffers_));
    cut.ClearGaps();
    for (int i = 0; i + 1 < records.row_splits_size(); ++i) {
      std::ranges::copy(stored.subspan(records.row_splits(i), splits[i + 1] - splits[i]),
                        cut.payload.get() + splits[i]);
    }
    std::ranges::copy(labels, cut.Bytes(*cut.Find(kLabels)).begin());
    Visit& storage = *cut.header.mutable_visits(0);
    storage.set_ended_ns(storage.ended_ns() + Duration(Now() - began).count());
    return cut;
  }

  void Cancel() override { records_->Cancel(); }

 private:
  const std::unique_ptr<BatchSource> records_;
  const uint64_t bytes_;
  BufferPool& buffers_;
};

}  // namespace

std::unique_ptr<BatchSource> CutRecords(std::unique_ptr<BatchSource> records, uint32_t bytes,
                                        BufferPool& buffers) {
  return std::make_unique<CutSource>(std::move(records), bytes, buffers);
}

}  // namespace feedbench
