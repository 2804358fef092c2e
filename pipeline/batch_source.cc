#include "pipeline/batch_source.h"

#include <algorithm>
#include <utility>

namespace feedbench::pipeline {

void Credit::Grant(uint32_t batches) {
  const std::scoped_lock lock(mutex_);
  if (batches == 0 || closed_) return;
  lots_.push_back({Now(), batches});
  available_ += batches;
  Announce();
}

void Credit::Assign(std::span<const uint64_t> steps) {
  const std::scoped_lock lock(mutex_);
  assigned_.insert(assigned_.end(), steps.begin(), steps.end());
  if (!steps.empty()) Announce();
}

void Credit::Close() {
  const std::scoped_lock lock(mutex_);
  closed_ = true;
  Announce();
}

void Credit::Listen(std::function<void()> listener) {
  const std::scoped_lock lock(mutex_);
  listener_ = std::move(listener);
}

void Credit::Announce() {
  changed_.notify_all();
  if (listener_) listener_();
}

std::optional<Instant> Credit::TryTake() {
  const std::scoped_lock lock(mutex_);
  if (available_ == 0) return std::nullopt;
  --available_;
  const Instant granted = lots_.front().granted;
  if (--lots_.front().batches == 0) lots_.pop_front();
  return granted;
}

uint64_t Credit::TakeAll() {
  std::unique_lock lock(mutex_);
  changed_.wait(lock, [this] { return available_ > 0 || closed_; });
  lots_.clear();
  return std::exchange(available_, 0);
}

bool Credit::spent() {
  const std::scoped_lock lock(mutex_);
  return closed_ && available_ == 0;
}

std::optional<uint64_t> Credit::StepFor(const Steps& steps, uint64_t position) {
  if (!steps.assigned()) return StepAt(steps, position);
  const std::scoped_lock lock(mutex_);
  if (assigned_.empty()) return std::nullopt;
  const uint64_t step = assigned_.front();
  assigned_.pop_front();
  return step;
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

}  // namespace feedbench::pipeline
