// Stages are joined by pushing. Credit bounds what is pushed, so no stage waits for the next, and
// none needs a thread of its own: a server's threads do not grow with its clients.

#pragma once

#include <functional>
#include <map>
#include <memory>
#include <mutex>

#include "common/machine.h"
#include "common/worker_pool.h"
#include "pipeline/batch_source.h"

namespace feedbench::pipeline {

// Takes batches in step order, one call at a time, and last of all the end or a failure. It must
// not wait. A stage is a Sink that owns the next one.
using Sink = std::function<void(NextBatch)>;

// A first stage at work. Its destructor stops it, and every stage after it.
class Producer {
 public:
  virtual ~Producer() = default;
};

// After so many, a producer lets other pipelines have the thread.
inline constexpr int kBatchesInATurn = 64;

using Started = StatusOr<std::unique_ptr<Producer>>;

// What all of a process's pipelines share. Reading has its own threads, which belong to the store.
struct LoaderThreads {
  // Throws if the decode threads cannot be started.
  explicit LoaderThreads(size_t decode_threads) : decode(decode_threads, "decode") {
    decode.StartAll();
  }

  WorkerPool decode;
  // They run first stages.
  WorkerPool plan{UsableCores(), "plan"};
  // They decompress shards, and copy samples out of them.
  WorkerPool unpack{UsableCores(), "unpack"};
};

// Puts batches that finish in any order, on any thread, back into sequence.
class Sequencer {
 public:
  // `position` counts from 0. The end or a failure is taken in its turn, like a batch.
  void Put(uint64_t position, NextBatch outcome);

  // The next in sequence, if it has been put. Nothing follows the end or a failure.
  std::optional<NextBatch> TryTake();

  // Gives `sink` all that can be taken, unless another thread is doing so.
  void Flush(const Sink& sink);

 private:
  // Needs `mutex_`.
  std::optional<NextBatch> Extract();

  std::mutex mutex_;
  std::map<uint64_t, NextBatch> finished_;
  uint64_t next_ = 0;
  bool ended_ = false;
  bool flushing_ = false;
};

// Lets so many samples a second through, on a thread of its own. 0 is no limit, and costs nothing.
Sink Throttled(double samples_per_second, Sink next);

// What `start` produces, for a thread that waits for it. Cancelling it closes the credit.
StatusOr<std::unique_ptr<BatchSource>> AsSource(const std::function<Started(Sink)>& start,
                                                Credit& credit);

// The reverse, on a thread of its own.
std::unique_ptr<Producer> AsProducer(std::unique_ptr<BatchSource> source, Sink sink);

}  // namespace feedbench::pipeline
