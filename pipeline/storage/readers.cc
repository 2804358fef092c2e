#include "pipeline/storage/readers.h"

#include <atomic>
#include <mutex>
#include <utility>

#include "common/text.h"
#include "common/worker_pool.h"
#include "protos/batch.pb.h"

namespace feedbench {
namespace {

class ThreadedReader final : public Reader {
 public:
  ThreadedReader(size_t threads, std::function<Status(const Read&)> read)
      : threads_(threads), read_(std::move(read)) {}

  void Submit(std::vector<Read> reads, Done done) override {
    std::call_once(started_, [this] {
      start_ = StartingThreads([this] {
        queue_.emplace(pool_.emplace(threads_, "read"), threads_);
        return Status();
      });
    });
    if (!start_.ok()) return done(start_, Now());
    auto group = std::make_shared<Group>();
    group->reads = std::move(reads);
    queue_->Push({
        .items = group->reads.size(),
        .each =
            [this, group](size_t item, size_t) {
              if (item == 0) group->began = Now();
              if (const Status status = read_(group->reads[item]); !status.ok()) {
                const std::scoped_lock lock(group->mutex);
                group->status.Update(status);
              }
            },
        .done =
            [this, group, done = std::move(done)] {
              Count(group->reads);
              done(group->status, group->began);
            },
    });
  }

  Status ReadNow(const Read& read) override {
    Count({&read, 1});
    return read_(read);
  }

  void TakeTraffic(Traffic& traffic) override {
    traffic.set_requests(traffic.requests() + requests_.exchange(0));
    traffic.set_read_bytes(traffic.read_bytes() + bytes_.exchange(0));
    traffic.set_reads_in_flight(threads_);
  }

 private:
  struct Group {
    std::vector<Read> reads;
    Instant began = Now();
    std::mutex mutex;
    Status status;
  };

  void Count(std::span<const Read> reads) {
    uint64_t bytes = 0;
    for (const Read& read : reads) bytes += read.into.size();
    bytes_ += bytes;
    requests_ += reads.size();
  }

  const size_t threads_;
  const std::function<Status(const Read&)> read_;
  std::atomic<uint64_t> requests_ = 0;
  std::atomic<uint64_t> bytes_ = 0;
  // A reader that is only ever waited for needs no threads.
  std::once_flag started_;
  Status start_;
  std::optional<WorkerPool> pool_;
  std::optional<WorkerPool::Queue> queue_;
};

}  // namespace

std::unique_ptr<Reader> NewThreadedReader(size_t threads, std::function<Status(const Read&)> read) {
  return std::make_unique<ThreadedReader>(threads, std::move(read));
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

}  // namespace feedbench
