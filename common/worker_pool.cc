#include "common/worker_pool.h"

#include <pthread.h>

#include <algorithm>
#include <utility>

#include "common/machine.h"

namespace feedbench {
namespace {

// So that one user's long loop does not hold the others up. Most batches take less.
constexpr Duration kTurn = std::chrono::milliseconds(100);
constexpr size_t kMostCpusInGroup = 32;

std::vector<size_t> GroupOfEachCpu(const std::vector<std::vector<uint32_t>>& cpu_groups) {
  std::vector<size_t> homes;
  for (size_t group = 0; group < cpu_groups.size(); ++group)
    homes.insert(homes.end(), cpu_groups[group].size(), group);
  return homes;
}

}  // namespace

std::vector<std::vector<uint32_t>> CpuGroups() {
  std::vector<std::vector<uint32_t>> groups;
  for (const std::vector<uint32_t>& node : AllowedCpusByNode()) {
    const size_t parts = (node.size() + kMostCpusInGroup - 1) / kMostCpusInGroup;
    for (size_t part = 0; part < parts; ++part) {
      groups.emplace_back(node.data() + node.size() * part / parts,
                          node.data() + node.size() * (part + 1) / parts);
    }
  }
  return groups;
}

struct WorkerPool::Running {
  explicit Running(Loop pushed) : loop(std::move(pushed)), unfinished(loop.items) {}

  size_t unbegun() const { return loop.items - std::min<size_t>(next, loop.items); }

  // Runs items until none is left to begin, or the time is up.
  void Help(Instant until) {
    for (size_t item = 0; Now() < until && (item = next++) < loop.items;) {
      loop.each(item);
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

WorkerPool::WorkerPool(size_t size, const char* name,
                       const std::vector<std::vector<uint32_t>>& cpu_groups)
    : name_(name), homes_(GroupOfEachCpu(cpu_groups)), size_(size), bound_(size >= homes_.size()) {
  for (const std::vector<uint32_t>& cpus : cpu_groups) groups_.emplace_back().cpus = cpus;
  // With one, work gets done even if no other can be started.
  const std::scoped_lock lock(threads_mutex_);
  if (size > 0) StartThread();
}

WorkerPool::~WorkerPool() {
  {
    const std::scoped_lock lock(threads_mutex_);
    stopping_ = true;
  }
  resized_.notify_all();
  for (Group& group : groups_) {
    const std::scoped_lock lock(group.mutex);
    group.has_work.notify_all();
  }
}

void WorkerPool::StartAll() {
  const std::scoped_lock lock(threads_mutex_);
  while (started_ < size_) StartThread();
}

void WorkerPool::Resize(size_t size) {
  {
    const std::scoped_lock lock(threads_mutex_);
    size_ = size;
  }
  resized_.notify_all();
  Wake(0);
}

bool WorkerPool::backlogged() const {
  return std::ranges::any_of(groups_, [](const Group& group) { return group.backlogged.load(); });
}

void WorkerPool::StartThread() {
  const size_t worker = started_;
  threads_.emplace_back([this, worker] { Work(worker, homes_[worker % homes_.size()]); });
  pthread_setname_np(threads_.back().native_handle(), name_);
  ++started_;
}

void WorkerPool::Work(size_t worker, size_t home) {
  // Whichever thread started this one may have had other CPUs.
  std::vector<uint32_t> cpus;
  for (const Group& group : groups_) {
    if (!bound_ || &group == &groups_[home])
      std::ranges::copy(group.cpus, std::back_inserter(cpus));
  }
  BindThread(cpus).IgnoreError();

  while (!stopping_) {
    if (worker >= size_) {
      Wake(home);
      std::unique_lock lock(threads_mutex_);
      resized_.wait(lock, [&] { return worker < size_ || stopping_; });
    }
    const uint64_t wakes = wakes_;
    bool worked = false;
    for (size_t i = 0; i < groups_.size() && !worked; ++i)
      worked = TakeTurn((home + i) % groups_.size());
    if (worked) continue;
    Group& group = groups_[home];
    std::unique_lock lock(group.mutex);
    ++group.idle;
    if (wakes == wakes_ && !stopping_) group.has_work.wait(lock);
    --group.idle;
  }
}

bool WorkerPool::TakeTurn(size_t index) {
  Group& group = groups_[index];
  if (!group.backlogged) return false;
  std::unique_lock lock(group.mutex);
  const auto chosen = std::ranges::find_if(
      group.ready, [](const auto& entry) { return entry.second->queue->Enter(); });
  if (chosen == group.ready.end()) return false;
  Backlog& backlog = *chosen->second;
  Queue& queue = *backlog.queue;
  ++backlog.workers;
  group.level = std::max(group.level, backlog.served);
  std::shared_ptr<Running> running = backlog.loops.front();
  const bool last_item = running->unbegun() <= 1;
  if (last_item) backlog.loops.pop_front();
  Reorder(group, backlog);
  const bool wants_more = backlog.place && queue.workers_ < queue.max_workers_;
  const bool others_wait = group.ready.size() > (backlog.place ? 1 : 0);
  lock.unlock();
  // Each worker wakes the next, so a loop that ends at once does not wake them all.
  if (wants_more || others_wait) Wake(index);
  if (wants_more && running->unbegun() > 2) Wake(index);

  // By the wall clock, a user whose worker was descheduled once would lose hundreds of short turns.
  const Duration began = ThreadCpuTime();
  running->Help(last_item ? Instant::max() : Now() + kTurn);
  // If the loop was dropped, what it holds must go before its queue does.
  running.reset();
  const Duration used = ThreadCpuTime() - began;
  lock.lock();
  backlog.served += used;
  while (!backlog.loops.empty() && backlog.loops.front()->unbegun() == 0) backlog.loops.pop_front();
  Reorder(group, backlog);
  --queue.workers_;
  if (--backlog.workers == 0 && backlog.closed) group.worker_left.notify_all();
  return true;
}

void WorkerPool::Reorder(Group& group, Backlog& backlog) {
  Ready::node_type node;
  if (backlog.place) node = group.ready.extract(*std::exchange(backlog.place, std::nullopt));
  if (!backlog.loops.empty() && node) {
    node.key() = backlog.served;
    backlog.place = group.ready.insert(std::move(node));
  } else if (!backlog.loops.empty()) {
    backlog.place = group.ready.emplace(backlog.served, &backlog);
  }
  group.backlogged = !group.ready.empty();
}

void WorkerPool::Wake(size_t nearest) {
  ++wakes_;
  for (size_t i = 0; i < groups_.size(); ++i) {
    Group& group = groups_[(nearest + i) % groups_.size()];
    if (group.idle == 0) continue;
    // So that one which is about to wait does so first.
    group.mutex.lock();
    group.mutex.unlock();
    return group.has_work.notify_one();
  }
  if (started_ >= size_) return;
  const std::scoped_lock lock(threads_mutex_);
  StartingThreads([this] {
    if (started_ < size_ && !stopping_) StartThread();
    return Status();
  }).IgnoreError();
}

WorkerPool::Queue::Queue(WorkerPool& pool, size_t max_workers)
    : pool_(pool), max_workers_(max_workers), backlogs_(pool.groups_.size(), Backlog{this}) {}

bool WorkerPool::Queue::Enter() {
  for (size_t workers = workers_; workers < max_workers_;) {
    if (workers_.compare_exchange_weak(workers, workers + 1)) return true;
  }
  return false;
}

void WorkerPool::Queue::Push(Loop loop) {
  if (loop.items == 0) return loop.done();
  auto running = std::make_shared<Running>(std::move(loop));
  const size_t index = pool_.turn_++ % backlogs_.size();
  Group& group = pool_.groups_[index];
  Backlog& backlog = backlogs_[index];
  std::unique_lock lock(group.mutex);
  if (backlog.closed) return;
  // Time spent idle earns no claim.
  if (backlog.loops.empty()) backlog.served = std::max(backlog.served, group.level);
  backlog.loops.push_back(std::move(running));
  if (!backlog.place) Reorder(group, backlog);
  // Otherwise one of its own workers comes to it.
  const bool room = workers_ < max_workers_;
  WorkerPool& pool = pool_;
  lock.unlock();
  if (room) pool.Wake(index);
}

void WorkerPool::Queue::Push(std::function<void()> task) {
  Push(Loop{1, [task = std::move(task)](size_t) { task(); }});
}

void WorkerPool::Queue::Close() {
  for (size_t index = 0; index < backlogs_.size(); ++index) {
    Backlog& backlog = backlogs_[index];
    // What they hold is let go without the lock.
    std::deque<std::shared_ptr<Running>> dropped;
    const std::scoped_lock lock(pool_.groups_[index].mutex);
    backlog.closed = true;
    dropped.swap(backlog.loops);
    for (const std::shared_ptr<Running>& running : dropped) running->next = running->loop.items;
    Reorder(pool_.groups_[index], backlog);
  }
  for (size_t index = 0; index < backlogs_.size(); ++index) {
    Group& group = pool_.groups_[index];
    std::unique_lock lock(group.mutex);
    group.worker_left.wait(lock, [&] { return backlogs_[index].workers == 0; });
  }
}

void SerialTask::Schedule() {
  if (due_.exchange(true)) return;
  queue_.Push([this] {
    due_ = false;
    body_();
  });
}

}  // namespace feedbench
