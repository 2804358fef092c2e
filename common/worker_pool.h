#pragma once

#include <condition_variable>
#include <cstddef>
#include <deque>
#include <functional>
#include <list>
#include <memory>
#include <mutex>
#include <thread>
#include <vector>

#include "common/clock.h"

namespace feedbench {

// Threads that run parallel loops for several users, the one that has had the least of their time
// first. A thread takes the lock once a loop or a turn, not once an item.
class WorkerPool {
 public:
  struct Loop {
    size_t items = 0;
    // Called once an item. No two concurrent calls have the same `worker`, which is below size().
    std::function<void(size_t item, size_t worker)> each;
    // Called once, after the last item.
    std::function<void()> done;
  };

  class Queue;

  // `name` is what the threads are called in `top` and in profiles.
  WorkerPool(size_t threads, const char* name);
  // Every Queue must be gone.
  ~WorkerPool();

  size_t size() const { return threads_.size(); }

 private:
  struct Running;

  void Work(size_t worker, const std::stop_token& stop);
  Queue* NextQueue();

  std::mutex mutex_;
  std::condition_variable has_work_;
  std::condition_variable worker_left_;
  std::list<Queue*> queues_;
  // What the queue that was chosen last had been served.
  Duration level_{};
  std::vector<std::jthread> threads_;
};

// One user's loops, begun in the order pushed. Any number of threads may push.
class WorkerPool::Queue {
 public:
  // At most `max_workers` threads work for this queue at once.
  Queue(WorkerPool& pool, size_t max_workers);
  // Drops the items that have not begun, and waits for the others. A loop that lost items is never
  // `done`.
  ~Queue();

  void Push(Loop loop);

 private:
  friend class WorkerPool;

  WorkerPool& pool_;
  const size_t max_workers_;
  size_t workers_ = 0;
  Duration served_{};
  std::deque<std::shared_ptr<Running>> loops_;
};

}  // namespace feedbench
