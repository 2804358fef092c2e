#include "pipeline/storage/readers.h"

#include <mutex>
#include <utility>

#include "common/pacer.h"
#include "common/text.h"
#include "common/worker_pool.h"

namespace feedbench {
namespace {

class ThreadedReader final : public Reader {
 public:
  ThreadedReader(size_t threads, std::function<Status(const Read&)> read)
      : read_(std::move(read)), pool_(threads, "read"), queue_(pool_, threads) {}

  void Submit(std::vector<Read> reads, Done done) override {
    auto group = std::make_shared<Group>();
    group->reads = std::move(reads);
    queue_.Push({
        .items = group->reads.size(),
        .each =
            [this, group](size_t item, size_t) {
              if (item == 0) group->began = Now();
              if (const Status status = read_(group->reads[item]); !status.ok()) {
                const std::scoped_lock lock(group->mutex);
                group->status.Update(status);
              }
            },
        .done = [group, done = std::move(done)] { done(group->status, group->began); },
    });
  }

 private:
  struct Group {
    std::vector<Read> reads;
    Instant began = Now();
    std::mutex mutex;
    Status status;
  };

  std::function<Status(const Read&)> read_;
  WorkerPool pool_;
  WorkerPool::Queue queue_;
};

class ThrottledReader final : public Reader {
 public:
  ThrottledReader(std::unique_ptr<Reader> reader, double reads_per_second)
      : reader_(std::move(reader)), pacer_(reads_per_second) {}
  ~ThrottledReader() override { pacer_.Cancel(); }

  void Submit(std::vector<Read> group, Done done) override {
    const size_t reads = group.size();
    queue_.Push({
        .items = 1,
        .each = [this, reads](size_t, size_t) { pacer_.Admit(reads); },
        .done = [this, group = std::move(group),
                 done = std::move(done)] { reader_->Submit(group, done); },
    });
  }

 private:
  std::unique_ptr<Reader> reader_;
  Pacer pacer_;
  WorkerPool gate_{1, "throttle"};
  WorkerPool::Queue queue_{gate_, 1};
};

}  // namespace

std::unique_ptr<Reader> NewThreadedReader(size_t threads, std::function<Status(const Read&)> read) {
  return std::make_unique<ThreadedReader>(threads, std::move(read));
}

std::unique_ptr<Reader> ThrottleReader(std::unique_ptr<Reader> reader, double reads_per_second) {
  return std::make_unique<ThrottledReader>(std::move(reader), reads_per_second);
}

Status EndsEarly(const Read& read) {
  return Error(StatusCode::kOutOfRange,
               "it ends before byte {}; the dataset changed after it was indexed",
               read.offset + read.into.size());
}

Status WhileReading(const Status& status, std::string_view root, const Read& read) {
  if (status.ok()) return status;
  return Annotate(status, Printable(fmt::format("reading {}{}", root, read.object->key)));
}

}  // namespace feedbench
