#pragma once

#include <memory>
#include <optional>
#include <string>
#include <thread>

#include "common/bounded_queue.h"
#include "common/pacer.h"
#include "pipeline/batch_source.h"
#include "pipeline/dataset/schedule.h"
#include "protos/trial.pb.h"
#include "trainer_client/feed/feed.h"

namespace feedbench {

// Null for the device "none".
StatusOr<std::unique_ptr<Feed>> OpenFeed(const std::string& device,
                                         const Normalization& normalization);

// A batch that a step can use.
struct UsableBatch {
  BatchHeader header;
  // The device's copy, or without a feed the host's buffer.
  Buffer memory;
  uint64_t hash = 0;
};

// Feeds batches to the device on a thread of its own, so that the next is fed during the step.
class FeedStage {
 public:
  using Outcome = StatusOr<std::optional<UsableBatch>>;

  // `feed` may be null. With a `schedule`, each batch's host bytes are hashed. All three must
  // outlive the stage, whose destructor cancels the source.
  FeedStage(BatchSource& source, Feed* feed, const Trial& trial, const Schedule* schedule);
  ~FeedStage();

  Outcome Next() { return usable_.Pop().value_or(absl::CancelledError()); }

 private:
  Outcome FeedNext();
  StatusOr<Buffer> Push(Batch& batch);

  BatchSource& source_;
  Feed* const feed_;
  const Schedule* const schedule_;
  const uint32_t rank_;
  Pacer pacer_;
  BoundedQueue<Outcome> usable_{1};
  std::jthread thread_;
};

}  // namespace feedbench
