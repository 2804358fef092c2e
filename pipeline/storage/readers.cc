#include "pipeline/storage/readers.h"

#include <atomic>
#include <mutex>
#include <utility>

#include "common/text.h"
#include "common/worker_pool.h"
#include "protos/batch.pb.h"

namespace feedbench::pipeline {
namespace {

// So that a large sample is read by many threads at once.
std::vector<Read> InRanges(std::vector<Read> reads) {
  if (std::ranges::all_of(reads, [](const Read& read) { return read.into.size() <= kRangeBytes; }))
    return reads;
  std::vector<Read> ranges;
  for (Read& read : reads) {
    do {
      ranges.push_back(read.TakeFront(kRangeBytes));
    } while (!read.into.empty());
  }
  return ranges;
}

class ThreadedPool final : public ReaderPool {
 public:
  ThreadedPool(size_t size, std::function<Status(const Read&)> read)
      : ReaderPool(size), read_(std::move(read)) {}

  bool backlogged() const override { return started_ && threads_->backlogged(); }

 private:
  class PoolReader;

  std::unique_ptr<Reader> MakeReader() override;
  void Resize(size_t size) override { threads_->Resize(size); }

  // A pool whose readers are only ever waited for needs none.
  WorkerPool& Threads() {
    std::call_once(starting_, [this] { threads_ = std::make_unique<WorkerPool>(size(), "read"); });
    started_ = true;
    return *threads_;
  }

  const std::function<Status(const Read&)> read_;
  std::once_flag starting_;
  std::atomic<bool> started_ = false;
  std::unique_ptr<WorkerPool> threads_;
};

class ThreadedPool::PoolReader final : public Reader {
 public:
  explicit PoolReader(std::shared_ptr<ThreadedPool> pool) : pool_(std::move(pool)) {}

  void Submit(std::vector<Read> reads, Done done) override {
    std::call_once(started_, [this] {
      start_ = StartingThreads([this] {
        queue_ = std::make_unique<WorkerPool::Queue>(pool_->Threads());
        return Status();
      });
    });
    if (!start_.ok()) return done(start_, Now());
    auto group = std::make_shared<Group>();
    group->reads = InRanges(std::move(reads));
    queue_->Push({
        .items = group->reads.size(),
        .each =
            [this, group](size_t item) {
              if (item == 0) group->began = Now();
              const Status status = ReadNow(group->reads[item]);
              pool_->Count(group->reads[item].into.size(), 1);
              if (status.ok()) return;
              const std::scoped_lock lock(group->mutex);
              group->status.Update(status);
            },
        .done = [group, done = std::move(done)] { done(group->status, group->began); },
    });
  }

  Status ReadNow(const Read& read) override {
    Status status = pool_->read_(read);
    bytes_ += read.into.size();
    ++requests_;
    return status;
  }

  void TakeTraffic(Traffic& traffic) override {
    traffic.set_requests(traffic.requests() + requests_.exchange(0));
    traffic.set_read_bytes(traffic.read_bytes() + bytes_.exchange(0));
    traffic.set_reads_in_flight(pool_->size());
  }

  ~PoolReader() override {
    // A callback may still submit.
    if (queue_) queue_->Close();
  }

 private:
  struct Group {
    std::vector<Read> reads;
    Instant began = Now();
    std::mutex mutex;
    Status status;
  };

  const std::shared_ptr<ThreadedPool> pool_;
  std::atomic<uint64_t> requests_ = 0;
  std::atomic<uint64_t> bytes_ = 0;
  std::once_flag started_;
  Status start_;
  std::unique_ptr<WorkerPool::Queue> queue_;
};

std::unique_ptr<Reader> ThreadedPool::MakeReader() {
  return std::make_unique<PoolReader>(std::static_pointer_cast<ThreadedPool>(shared_from_this()));
}

}  // namespace

std::shared_ptr<ReaderPool> NewThreadedPool(size_t size, std::function<Status(const Read&)> read) {
  return std::make_shared<ThreadedPool>(size, std::move(read));
}

Status EndsEarly(const Read& read) {
  return Error(StatusCode::kOutOfRange,
               "it ends before byte {}; the dataset changed after it was indexed",
               read.offset + read.into.size());
}

Status DatasetChanged() {
  return Error(StatusCode::kAborted, "the dataset changed after it was indexed");
}

Status WhileReading(const Status& status, std::string_view root, const Read& read) {
  if (status.ok()) return status;
  return Annotate(status, Printable(fmt::format("reading {}{}", root, read.object.key)));
}

}  // namespace feedbench::pipeline
