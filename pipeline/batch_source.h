// How a trainer gets batches, and how it bounds them.

#pragma once

#include <condition_variable>
#include <cstdint>
#include <deque>
#include <functional>
#include <mutex>
#include <optional>
#include <span>

#include "common/clock.h"
#include "common/status.h"
#include "pipeline/batch.h"

namespace feedbench::pipeline {

// A batch, nothing at the end of the stream, or a failure.
using NextBatch = StatusOr<std::optional<Batch>>;

inline bool IsBatch(const NextBatch& outcome) { return outcome.ok() && outcome->has_value(); }

// Batches in step order. Destroying a source stops its work.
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

  // Names more steps, for a spec whose steps are `assigned`. Call it before their credit is
  // granted.
  void Assign(std::span<const uint64_t> steps);

  // No more will be granted.
  void Close();

  // `listener` is called after each of those, and must not use the credit. Null ends that.
  void Listen(std::function<void()> listener);

  // Takes one batch's credit if there is any, and returns when it was granted.
  std::optional<Instant> TryTake();

  // Waits for any credit, and takes it all. 0 once it is spent.
  uint64_t TakeAll();

  // It is closed and used up.
  bool spent();

  // The step to make at `position`, if there is one and it is known yet. Ask for each position in
  // turn, until it is.
  std::optional<uint64_t> StepFor(const Steps& steps, uint64_t position);

 private:
  struct Granted {
    Instant granted;
    uint32_t batches;
  };

  // Needs `mutex_`.
  void Announce();

  std::mutex mutex_;
  std::condition_variable changed_;
  std::function<void()> listener_;
  std::deque<Granted> lots_;
  std::deque<uint64_t> assigned_;
  uint64_t available_ = 0;
  bool closed_ = false;
};

// The step at `position` of `steps`, or nothing past their end.
std::optional<uint64_t> StepAt(const Steps& steps, uint64_t position);

// The reverse.
std::optional<uint64_t> PositionOf(const Steps& steps, uint64_t step);

}  // namespace feedbench::pipeline
