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
                                                   WorkerPool& workers, MemoryBudget& memory,
                                                   double memory_share);

  const Open& open() const { return open_; }

  std::string dataset_name() const { return dataset_ ? dataset_->summary.name() : ""; }

  // Takes its steps and its credit. Fails the session if they make no sense, or if the batches
  // would not fit the server's memory budget and the session is not elastic.
  void Accept(const LoadRequest& request);
  // The session ends once the credit already granted is used.
  void CloseCredit();
  // Likewise, but then it ends as unavailable.
  void Drain();

  // The next batch, for whichever stream asks first, stamped as entering the network.
  // Once the session has ended, every caller gets the same answer.
  NextBatch Next();
  // One of those has left the server.
  void Sent();

  // No effect on a session that has ended.
  void Fail(const Status& reason);

  uint64_t sent();
  // OK until it has failed.
  Status end();

 private:
  Session(const Open& open, std::optional<Dataset> dataset, MemoryBudget& memory,
          double memory_share);

  const Dataset* dataset() const { return dataset_ ? &*dataset_ : nullptr; }

  // These need `mutex_`.
  Status Assign(const LoadRequest& request);
  Status ReleaseCredit();
  Status ClaimMemory(uint64_t outstanding, double share = 1);
  Status EndOf(const Status& source) const;
  NextBatch Ending() const { return end_->ok() ? NextBatch(std::nullopt) : *end_; }

  const Open open_;
  // Empty for blank batches.
  const std::optional<Dataset> dataset_;
  const uint64_t reading_bytes_;

  std::mutex mutex_;
  MemoryBudget::Claim claim_;
  // What each batch takes besides its payload, and the largest payload so far.
  const uint64_t overhead_bytes_;
  uint64_t payload_bytes_;
  // Counts of batches, each at most the one before.
  uint64_t assigned_ = 0;
  uint64_t granted_ = 0;
  uint64_t released_ = 0;
  uint64_t sent_ = 0;
  bool closing_ = false;
  bool draining_ = false;
  std::optional<Status> end_;

  Credit credit_;
  BufferPool buffers_;
  Pacer pacer_;
  // The process's, which is too slow to look up for every batch.
  uint64_t resident_bytes_ = 0;
  Instant resident_due_;
  // Held by the stream that is waiting for the next batch.
  std::mutex turn_;
  std::unique_ptr<BatchSource> source_;
};

}  // namespace feedbench
