#pragma once

#include <deque>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>

#include "common/memory_budget.h"
#include "pipeline/pipeline.h"
#include "protos/loader.pb.h"

namespace feedbench::loader_server {

// To a client, UNAVAILABLE means that it may ask again, here or elsewhere.
inline Status ClientGone() { return absl::UnavailableError("a stream of the session was lost"); }
inline Status ShuttingDown() { return absl::UnavailableError("the server is shutting down"); }

// What one stream sends in one go: a batch, or a part of one.
struct OutgoingPart {
  struct Whole {
    pipeline::Batch batch;
    // These need the session's mutex.
    uint64_t taken_bytes = 0;
    uint64_t sent_bytes = 0;
  };

  const pipeline::Batch& batch() const { return whole->batch; }
  std::span<uint8_t> bytes() const { return batch().bytes().subspan(offset, size); }

  std::shared_ptr<Whole> whole;
  uint64_t offset = 0;
  uint64_t size = 0;
};

// Nothing at the end of the session.
using NextPart = StatusOr<std::optional<OutgoingPart>>;

// One trainer's pipeline, shared by the streams that carry its batches. Any number of threads may
// share one.
class Session {
 public:
  static StatusOr<std::shared_ptr<Session>> Create(const Open& open,
                                                   std::optional<pipeline::Dataset> dataset,
                                                   pipeline::LoaderThreads& threads,
                                                   MemoryBudget& memory, double memory_share);

  const Open& open() const { return open_; }

  std::string dataset_name() const { return dataset_ ? dataset_->summary.name() : ""; }

  // Takes its steps and its credit. Fails the session if they make no sense, or if the batches
  // would not fit the server's memory budget and the session is not elastic.
  void Accept(const LoadRequest& request);
  // The session ends once the credit already granted is used.
  void CloseCredit();
  // Likewise, but then it ends as unavailable.
  void Drain();

  // What is next, for whichever stream asks first. A batch is stamped as entering the network.
  // Once the session has ended, every caller gets the same answer.
  // If there is neither yet, `wake` is called once when there may be. It must last until then, and
  // must neither wait nor use the session.
  std::optional<NextPart> TryNext(const std::function<void()>& wake);
  // One of those has left the server. True if its whole batch now has, and is without its payload.
  bool Sent(const OutgoingPart& outgoing);

  // No effect on a session that has ended.
  void Fail(const Status& reason);

  uint64_t sent();
  // OK until it has failed.
  Status end();

 private:
  Session(const Open& open, std::optional<pipeline::Dataset> dataset, MemoryBudget& memory,
          double memory_share);

  const pipeline::Dataset* dataset() const { return dataset_ ? &*dataset_ : nullptr; }

  void Take(pipeline::NextBatch made);

  // These need `mutex_`.
  void Stamp(pipeline::Batch& batch);
  void Wake(size_t streams);
  Status Assign(const LoadRequest& request);
  Status ReleaseCredit();
  Status ClaimMemory(uint64_t outstanding, double share = 1);
  Status EndOf(const Status& source) const;
  uint64_t PartsIn(const pipeline::Batch& batch) const;
  OutgoingPart TakePart();

  const Open open_;
  // Empty for blank batches.
  const std::optional<pipeline::Dataset> dataset_;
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
  // Given to the streams in full, and then written by them.
  uint64_t shipped_ = 0;
  uint64_t sent_ = 0;
  bool closing_ = false;
  bool draining_ = false;
  std::optional<Status> end_;
  // What the pipeline has made, and the streams that wait for it.
  std::deque<pipeline::NextBatch> made_;
  std::shared_ptr<OutgoingPart::Whole> leaving_;
  std::deque<const std::function<void()>*> waiting_;

  pipeline::Credit credit_;
  BufferPool buffers_;
  // The process's, which are too slow to look up for every batch.
  RecentUsage usage_;
  uint64_t resident_bytes_ = 0;
  Instant resident_due_;
  std::unique_ptr<pipeline::Producer> pipeline_;
};

}  // namespace feedbench::loader_server
