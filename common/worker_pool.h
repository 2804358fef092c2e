#pragma once

#include <atomic>
#include <condition_variable>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <thread>
#include <vector>

#include "common/clock.h"

namespace feedbench {

// The CPUs that the calling thread may use, in groups that are few enough to share a lock and lie
// within one NUMA node.
std::vector<std::vector<uint32_t>> CpuGroups();

// Threads that run parallel loops for several users, the one that has had the least of their CPU
// time first. A thread takes a lock once a loop or a turn, not once an item.
//
// Each group of CPUs has its own threads, loops and lock. Loops go to the groups in turn, and a
// thread helps another group only when its own has nothing to do. A pool with a thread for every
// CPU binds each to its group, so that a loop mostly runs on one NUMA node.
class WorkerPool {
 public:
  struct Loop {
    size_t items = 0;
    // Called once an item.
    std::function<void(size_t item)> each;
    // Called once, after the last item.
    std::function<void()> done = [] {};
  };

  class Queue;

  // Threads start as there is work for them, up to `size`. `name` is what they are called in `top`
  // and in profiles.
  WorkerPool(size_t size, const char* name,
             const std::vector<std::vector<uint32_t>>& cpu_groups = CpuGroups());
  // Every Queue must be gone.
  ~WorkerPool();

  // Starts them all now, so that a limit on threads shows here, by throwing.
  void StartAll();

  size_t size() const { return size_; }
  void Resize(size_t size);

  // Some loop is waiting for a thread, or has all of them.
  bool backlogged() const;

 private:
  struct Running;
  struct Backlog;
  using Ready = std::multimap<Duration, Backlog*>;

  // One queue's loops in one group. It needs the group's mutex.
  struct Backlog {
    Queue* queue = nullptr;
    std::deque<std::shared_ptr<Running>> loops;
    Duration served{};
    // Set while it has loops.
    std::optional<Ready::iterator> place;
    size_t workers = 0;
    bool closed = false;
  };

  struct Group {
    std::vector<uint32_t> cpus;
    std::mutex mutex;
    std::condition_variable has_work;
    std::condition_variable worker_left;
    // By the time that each has been served, and what the one that was chosen last had been.
    Ready ready;
    Duration level{};
    // These two may be read without the mutex.
    std::atomic<bool> backlogged = false;
    std::atomic<size_t> idle = 0;
  };

  static void Reorder(Group& group, Backlog& backlog);
  void Work(size_t worker, size_t home);
  bool TakeTurn(size_t index);
  void Wake(size_t nearest);
  // Needs `threads_mutex_`.
  void StartThread();

  const char* const name_;
  std::deque<Group> groups_;
  // For each CPU, its group.
  std::vector<size_t> homes_;
  std::atomic<size_t> size_;
  const bool bound_;
  // Counts the calls of Wake, so that a thread does not fall asleep just after one.
  std::atomic<uint64_t> wakes_ = 0;
  std::atomic<size_t> turn_ = 0;
  std::atomic<bool> stopping_ = false;

  std::mutex threads_mutex_;
  std::condition_variable resized_;
  std::atomic<size_t> started_ = 0;
  std::vector<std::jthread> threads_;
};

// One user's loops, begun in the order pushed but for their groups. Any number of threads may push.
class WorkerPool::Queue {
 public:
  // At most `max_workers` threads work for this queue at once.
  explicit Queue(WorkerPool& pool, size_t max_workers = SIZE_MAX);
  ~Queue() { Close(); }

  void Push(Loop loop);
  void Push(std::function<void()> task);

  // Drops the items that have not begun and any that are pushed later, and waits for the others. A
  // loop that lost items is never `done`.
  void Close();

 private:
  friend class WorkerPool;

  // False if it has all the workers that it may.
  bool Enter();

  WorkerPool& pool_;
  const size_t max_workers_;
  std::atomic<size_t> workers_ = 0;
  std::vector<Backlog> backlogs_;
};

// A function that runs on a pool whenever it is due, and never twice at once.
class SerialTask {
 public:
  SerialTask(WorkerPool& pool, std::function<void()> body)
      : body_(std::move(body)), queue_(pool, 1) {}

  // It will run at least once more. Any thread may call this.
  void Schedule();

  // Waits for it if it is running. It never runs again.
  void Stop() { queue_.Close(); }

 private:
  const std::function<void()> body_;
  std::atomic<bool> due_ = false;
  WorkerPool::Queue queue_;
};

}  // namespace feedbench
