#include "pipeline/batch_source.h"

#include <algorithm>
#include <utility>

namespace feedbench {

void Credit::Grant(uint32_t batches) {
  {
    const std::scoped_lock lock(mutex_);
    if (batches == 0 || closed_) return;
    lots_.push_back({Now(), batches});
    available_ += batches;
  }
  changed_.notify_all();
}

std::optional<Instant> Credit::Take() {
  std::unique_lock lock(mutex_);
  changed_.wait(lock, [this] { return available_ > 0 || closed_; });
  if (available_ == 0) return std::nullopt;
  --available_;
  const Instant granted = lots_.front().granted;
  if (--lots_.front().batches == 0) lots_.pop_front();
  return granted;
}

void Credit::Assign(std::span<const uint64_t> steps) {
  const std::scoped_lock lock(mutex_);
  assigned_.insert(assigned_.end(), steps.begin(), steps.end());
}

std::optional<uint64_t> Credit::StepFor(const Steps& steps, uint64_t position) {
  if (!steps.assigned()) return StepAt(steps, position);
  const std::scoped_lock lock(mutex_);
  if (assigned_.empty()) return std::nullopt;
  const uint64_t step = assigned_.front();
  assigned_.pop_front();
  return step;
}

uint64_t Credit::TakeAll() {
  std::unique_lock lock(mutex_);
  changed_.wait(lock, [this] { return available_ > 0 || closed_; });
  lots_.clear();
  return std::exchange(available_, 0);
}

void Credit::Close() {
  const std::scoped_lock lock(mutex_);
  closed_ = true;
  changed_.notify_all();
}

void Sequencer::Put(uint64_t position, NextBatch outcome) {
  std::unique_lock lock(mutex_);
  finished_.emplace(position, std::move(outcome));
  if (position != next_) return;
  lock.unlock();
  changed_.notify_all();
}

void Sequencer::Abort(const Status& reason) {
  const std::scoped_lock lock(mutex_);
  aborted_.Update(reason);
  changed_.notify_all();
}

NextBatch Sequencer::Next() {
  std::unique_lock lock(mutex_);
  changed_.wait(lock, [this] { return !aborted_.ok() || finished_.contains(next_); });
  RETURN_IF_ERROR(aborted_);
  return std::move(finished_.extract(next_++).mapped());
}

std::optional<uint64_t> StepAt(const Steps& steps, uint64_t position) {
  if (steps.count() > 0 && position >= steps.count()) return std::nullopt;
  return steps.first() + position * std::max(steps.stride(), 1U);
}

std::optional<uint64_t> PositionOf(const Steps& steps, uint64_t step) {
  const uint64_t position = (step - steps.first()) / std::max(steps.stride(), 1U);
  if (step < steps.first() || StepAt(steps, position) != step) return std::nullopt;
  return position;
}

}  // namespace feedbench
