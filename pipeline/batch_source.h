// Stages are joined by pulling: each is a BatchSource that owns the one before it.

#pragma once

#include <condition_variable>
#include <cstdint>
#include <deque>
#include <map>
#include <mutex>
#include <optional>
#include <span>

#include "common/clock.h"
#include "common/status.h"
#include "pipeline/batch.h"

namespace feedbench {

// A batch, nothing at the end of the stream, or a failure.
using NextBatch = StatusOr<std::optional<Batch>>;

// Batches in step order. Destroying a source stops its threads.
class BatchSource {
 public:
  virtual ~BatchSource() = default;

  // Waits for the next batch. One thread calls at a time, and none after the end or a failure.
  virtual NextBatch Next() = 0;

  // Makes a waiting or later Next return soon, with no batch. Any thread may call it.
  virtual void Cancel() = 0;
};

// Permission to assemble batches, which the consumer grants and the first stage takes. This is
// what bounds memory. Any number of threads may share one.
class Credit {
 public:
  void Grant(uint32_t batches);

  // Waits for one batch's credit, and returns when it was granted. Empty once closed and used up.
  std::optional<Instant> Take();

  // Names more steps, for an order whose steps are `assigned`. Call it before their credit is
  // granted.
  void Assign(std::span<const uint64_t> steps);

  // The step to make at `position`, if there is one and it is known yet. Ask for each position in
  // turn, until it is.
  std::optional<uint64_t> StepFor(const Steps& steps, uint64_t position);

  // Waits for any credit, and takes it all. 0 once closed and used up.
  uint64_t TakeAll();

  // No more will be granted.
  void Close();

 private:
  struct Lot {
    Instant granted;
    uint32_t batches;
  };

  std::mutex mutex_;
  std::condition_variable changed_;
  std::deque<Lot> lots_;
  std::deque<uint64_t> assigned_;
  uint64_t available_ = 0;
  bool closed_ = false;
};

// Puts batches that finish in any order, on any thread, back into sequence.
class Sequencer {
 public:
  // `position` counts from 0. The end or a failure is delivered in its turn, like a batch.
  void Put(uint64_t position, NextBatch outcome);

  // Makes Next fail from now on, out of turn. The first reason is kept.
  void Abort(const Status& reason);

  NextBatch Next();

 private:
  std::mutex mutex_;
  std::condition_variable changed_;
  std::map<uint64_t, NextBatch> finished_;
  uint64_t next_ = 0;
  Status aborted_;
};

// The step at `position` of `steps`, or nothing past their end.
std::optional<uint64_t> StepAt(const Steps& steps, uint64_t position);

// The reverse.
std::optional<uint64_t> PositionOf(const Steps& steps, uint64_t step);

}  // namespace feedbench
