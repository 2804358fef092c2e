#include "pipeline/stage.h"

#include <thread>
#include <utility>

#include "common/bounded_queue.h"
#include "common/rate_limiter.h"

namespace feedbench::pipeline {
namespace {

class ThrottleStage {
 public:
  ThrottleStage(double samples_per_second, Sink next)
      : limiter_(samples_per_second), thread_([this, next = std::move(next)] {
          while (std::optional<Arrival> arrival = waiting_.Pop()) {
            auto& [outcome, arrived] = *arrival;
            if (IsBatch(outcome)) limiter_.Admit((*outcome)->samples(), arrived);
            next(std::move(outcome));
          }
        }) {}

  ~ThrottleStage() {
    waiting_.Close();
    limiter_.Cancel();
  }

  void Take(NextBatch outcome) { waiting_.Push({std::move(outcome), Now()}); }

 private:
  using Arrival = std::pair<NextBatch, Instant>;

  BoundedQueue<Arrival> waiting_{SIZE_MAX};
  RateLimiter limiter_;
  std::jthread thread_;
};

class QueuedSource final : public BatchSource {
 public:
  explicit QueuedSource(Credit& credit) : credit_(credit) {}

  Status Start(const std::function<Started(Sink)>& start) {
    ASSIGN_OR_RETURN(producer_, start([this](NextBatch made) { made_.Push(std::move(made)); }));
    return {};
  }

  NextBatch Next() override {
    std::optional<NextBatch> next = made_.Pop();
    return next && !cancelled_ ? *std::move(next) : absl::CancelledError();
  }

  void Cancel() override {
    cancelled_ = true;
    made_.Close();
    credit_.Close();
  }

 private:
  Credit& credit_;
  std::atomic<bool> cancelled_ = false;
  BoundedQueue<NextBatch> made_{SIZE_MAX};
  std::unique_ptr<Producer> producer_;
};

class SourceProducer final : public Producer {
 public:
  SourceProducer(std::unique_ptr<BatchSource> source, Sink sink)
      : source_(std::move(source)), sink_(std::move(sink)), thread_([this] {
          for (bool more = true; more;) {
            NextBatch next = source_->Next();
            more = IsBatch(next);
            sink_(std::move(next));
          }
        }) {}

  ~SourceProducer() override { source_->Cancel(); }

 private:
  const std::unique_ptr<BatchSource> source_;
  const Sink sink_;
  std::jthread thread_;
};

}  // namespace

void Sequencer::Put(uint64_t position, NextBatch outcome) {
  const std::scoped_lock lock(mutex_);
  finished_.emplace(position, std::move(outcome));
}

std::optional<NextBatch> Sequencer::TryTake() {
  const std::scoped_lock lock(mutex_);
  return Extract();
}

void Sequencer::Flush(const Sink& sink) {
  std::unique_lock lock(mutex_);
  if (std::exchange(flushing_, true)) return;
  while (std::optional<NextBatch> outcome = Extract()) {
    lock.unlock();
    sink(*std::move(outcome));
    lock.lock();
  }
  flushing_ = false;
}

std::optional<NextBatch> Sequencer::Extract() {
  if (ended_ || !finished_.contains(next_)) return std::nullopt;
  NextBatch outcome = std::move(finished_.extract(next_++).mapped());
  ended_ = !IsBatch(outcome);
  return {std::move(outcome)};
}

Sink Throttled(double samples_per_second, Sink next) {
  if (samples_per_second == 0) return next;
  return std::bind_front(&ThrottleStage::Take,
                         std::make_shared<ThrottleStage>(samples_per_second, std::move(next)));
}

StatusOr<std::unique_ptr<BatchSource>> AsSource(const std::function<Started(Sink)>& start,
                                                Credit& credit) {
  auto source = std::make_unique<QueuedSource>(credit);
  RETURN_IF_ERROR(source->Start(start));
  return source;
}

std::unique_ptr<Producer> AsProducer(std::unique_ptr<BatchSource> source, Sink sink) {
  return std::make_unique<SourceProducer>(std::move(source), std::move(sink));
}

}  // namespace feedbench::pipeline
