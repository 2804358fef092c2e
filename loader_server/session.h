#pragma once

#include <memory>
#include <mutex>
#include <optional>

#include "common/pacer.h"
#include "loader_server/memory_budget.h"
#include "pipeline/pipeline.h"
#include "protos/loader.pb.h"

namespace feedbench {

// One trainer's pipeline, shared by the streams that carry its batches. Any number of threads may
// share one.
class Session {
 public:
  static StatusOr<std::shared_ptr<Session>> Create(const Open& open, std::optional<Dataset> dataset,
                                                   WorkerPool& workers, MemoryBudget& memory);

  const Open& open() const { return open_; }

  // Fails the session if the batches would not fit the server's memory budget.
  void Grant(uint32_t batches);
  // The session ends once the credit already granted is used.
  void CloseCredit() { credit_.Close(); }

  // The next batch, for whichever stream asks first, stamped as entering the network.
  // Once the session has ended, every caller gets the same answer.
  NextBatch Next();

  // No effect on a session that has ended.
  void Fail(const Status& reason);

 private:
  Session(const Open& open, std::optional<Dataset> dataset, MemoryBudget& memory);

  const Dataset* dataset() const { return dataset_ ? &*dataset_ : nullptr; }

  // These need `mutex_`.
  Status ClaimMemory();
  NextBatch Ending() const { return end_->ok() ? NextBatch(std::nullopt) : *end_; }

  const Open open_;
  // Empty for blank batches.
  const std::optional<Dataset> dataset_;
  const uint64_t reading_bytes_;

  std::mutex mutex_;
  MemoryBudget::Claim claim_;
  // The most that one has taken, with the stored bytes that it is made from.
  uint64_t batch_bytes_;
  uint64_t granted_ = 0;
  uint64_t sent_ = 0;
  std::optional<Status> end_;

  Credit credit_;
  BufferPool buffers_;
  Pacer pacer_;
  // Held by the stream that is waiting for the next batch.
  std::mutex turn_;
  std::unique_ptr<BatchSource> source_;
};

}  // namespace feedbench
