#include "common/worker_pool.h"

#include <pthread.h>

#include <algorithm>
#include <atomic>
#include <utility>

namespace feedbench {

namespace {

// So that one user's long loop does not hold the others up. Most batches take less.
constexpr Duration kTurn = std::chrono::milliseconds(100);

}  // namespace

struct WorkerPool::Running {
  explicit Running(Loop pushed) : loop(std::move(pushed)), unfinished(loop.items) {}

  // Runs items until none is left to begin, or the time is up.
  void Help(size_t worker, Instant until) {
    for (size_t item = 0; Now() < until && (item = next++) < loop.items;) {
      loop.each(item, worker);
      if (--unfinished == 0) {
        // Other helpers may be slow to leave, and must not keep what the callbacks hold alive.
        loop.each = nullptr;
        std::exchange(loop.done, nullptr)();
      }
    }
  }

  Loop loop;
  std::atomic<size_t> next = 0;
  std::atomic<size_t> unfinished;
};

WorkerPool::WorkerPool(size_t threads, const char* name) {
  for (size_t worker = 0; worker < threads; ++worker) {
    threads_.emplace_back([this, worker](const std::stop_token& stop) { Work(worker, stop); });
    pthread_setname_np(threads_.back().native_handle(), name);
  }
}

WorkerPool::~WorkerPool() {
  for (std::jthread& thread : threads_) thread.request_stop();
}

WorkerPool::Queue* WorkerPool::NextQueue() {
  Queue* chosen = nullptr;
  for (Queue* queue : queues_) {
    if (queue->loops_.empty() || queue->workers_ >= queue->max_workers_) continue;
    if (chosen == nullptr || queue->served_ < chosen->served_) chosen = queue;
  }
  if (chosen != nullptr) level_ = std::max(level_, chosen->served_);
  return chosen;
}

void WorkerPool::Work(size_t worker, const std::stop_token& stop) {
  const std::stop_callback wake(stop, [this] {
    const std::scoped_lock lock(mutex_);
    has_work_.notify_all();
  });
  std::unique_lock lock(mutex_);
  while (!stop.stop_requested()) {
    Queue* queue = NextQueue();
    if (queue == nullptr) {
      has_work_.wait(lock);
      continue;
    }
    const std::shared_ptr<Running> running = queue->loops_.front();
    const bool room_for_more = ++queue->workers_ < queue->max_workers_;
    lock.unlock();
    // Each worker wakes the next, so a loop that ends at once does not wake them all.
    if (room_for_more) has_work_.notify_one();
    const Instant began = Now();
    running->Help(worker, began + kTurn);
    lock.lock();
    queue->served_ += Now() - began;
    const bool begun = running->next >= running->loop.items;
    if (begun && !queue->loops_.empty() && queue->loops_.front() == running)
      queue->loops_.pop_front();
    if (--queue->workers_ == 0) worker_left_.notify_all();
  }
}

WorkerPool::Queue::Queue(WorkerPool& pool, size_t max_workers)
    : pool_(pool), max_workers_(max_workers) {
  const std::scoped_lock lock(pool_.mutex_);
  pool_.queues_.push_back(this);
}

WorkerPool::Queue::~Queue() {
  std::unique_lock lock(pool_.mutex_);
  pool_.queues_.remove(this);
  for (const std::shared_ptr<Running>& running : loops_) running->next = running->loop.items;
  pool_.worker_left_.wait(lock, [this] { return workers_ == 0; });
}

void WorkerPool::Queue::Push(Loop loop) {
  if (loop.items == 0) return loop.done();
  auto running = std::make_shared<Running>(std::move(loop));
  {
    const std::scoped_lock lock(pool_.mutex_);
    // Time spent idle earns no claim.
    if (loops_.empty()) served_ = std::max(served_, pool_.level_);
    loops_.push_back(std::move(running));
  }
  pool_.has_work_.notify_one();
}

}  // namespace feedbench
