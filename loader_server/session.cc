#include "loader_server/session.h"

#include <algorithm>
#include <utility>

#include "common/machine.h"
#include "common/units.h"
#include "loader_server/stream.h"
#include "pipeline/read_source.h"

namespace feedbench {
namespace {

constexpr uint64_t kMaxOutstandingBatches = 1 << 16;
// An elastic session takes more than two batches' room only within this share of the budget, so
// that the first clients leave some for the next.
constexpr double kElasticShare = 0.75;
constexpr uint32_t kMaxChunkBytes = 64 << 20;
constexpr uint64_t kMaxPlainBatchBytes = 2'000'000'000;

bool IsCut(const Dataset& dataset, const Order& order) {
  return dataset.summary.opaque() && order.recipe().cut_bytes() > 0;
}

// Whatever the credit. Of records that are cut, one batch is read whole while another is being cut.
uint64_t FixedBytes(const Order& order, const Dataset* dataset) {
  if (dataset == nullptr) return 0;
  return ReadingBytes(*dataset, order) +
         (IsCut(*dataset, order) ? 2 * UsualBufferBytes(dataset->summary, order.recipe()) : 0);
}

// A decoded batch has the stored bytes that it is made from, and a plain one is copied twice.
uint64_t OverheadBytes(const Open& open, const Dataset* dataset) {
  const Order& order = open.order();
  if (dataset == nullptr) return open.plain() ? 2 * order.blank_bytes() : 0;
  if (IsCut(*dataset, order)) return 0;
  const bool as_stored = dataset->summary.opaque() || order.recipe().payload() == Recipe::ENCODED;
  const uint64_t stored = UsualBufferBytes(dataset->summary, order.recipe());
  return as_stored ? stored - std::min(stored, ExpectedBatchBytes(dataset, order)) : stored;
}

}  // namespace

Session::Session(const Open& open, std::optional<Dataset> dataset, MemoryBudget& memory,
                 double memory_share)
    : open_(open),
      dataset_(std::move(dataset)),
      reading_bytes_(FixedBytes(open.order(), this->dataset())),
      claim_(memory, memory_share),
      overhead_bytes_(OverheadBytes(open, this->dataset())),
      payload_bytes_(ExpectedBatchBytes(this->dataset(), open.order())),
      buffers_([this](size_t bytes) -> Buffer {
        // Untransformed images can be far larger than expected.
        std::unique_lock lock(mutex_);
        if (bytes > payload_bytes_ + overhead_bytes_) {
          payload_bytes_ = bytes;
          if (!ClaimMemory(released_ - sent_).ok()) return nullptr;
        }
        lock.unlock();
        return AllocateResident(bytes);
      }),
      pacer_(open.order().network_limit()) {}

StatusOr<std::shared_ptr<Session>> Session::Create(const Open& open, std::optional<Dataset> dataset,
                                                   WorkerPool& workers, MemoryBudget& memory,
                                                   double memory_share) {
  RETURN_IF_ERROR(CheckOrder(open.order()));
  if (open.chunk_bytes() > kMaxChunkBytes) return UsageError("a chunk may be at most 64 MiB");
  if (open.plain() &&
      (open.order().scope() != Order::BLANK || open.order().blank_bytes() > kMaxPlainBatchBytes)) {
    return UsageError("plain messages carry only blank batches of at most 2 GB");
  }
  std::shared_ptr<Session> session(new Session(open, std::move(dataset), memory, memory_share));
  RETURN_IF_ERROR(session->ClaimMemory(1));
  ASSIGN_OR_RETURN(session->source_, OpenPipeline(session->dataset(), open.order(),
                                                  {session->credit_, workers, session->buffers_}));
  return session;
}

void Session::Accept(const LoadRequest& request) {
  std::unique_lock lock(mutex_);
  Status status = Assign(request);
  if (status.ok()) status = ReleaseCredit();
  lock.unlock();
  if (!status.ok()) Fail(status);
}

void Session::CloseCredit() {
  const std::scoped_lock lock(mutex_);
  closing_ = true;
  if (released_ == granted_) credit_.Close();
}

void Session::Drain() {
  const std::scoped_lock lock(mutex_);
  draining_ = closing_ = true;
  if (released_ == granted_) credit_.Close();
}

NextBatch Session::Next() {
  const std::scoped_lock turn(turn_);
  std::unique_lock lock(mutex_);
  if (end_) return Ending();
  lock.unlock();
  NextBatch next = source_->Next();
  if (next.ok() && *next) pacer_.Admit((*next)->samples());

  lock.lock();
  if (!end_ && (!next.ok() || !*next)) end_ = EndOf(next.status());
  if (end_) return Ending();
  Batch& batch = **next;

  batch.header.set_server_cpu_seconds(ProcessUsage().cpu_seconds());
  if (Now() >= resident_due_) {
    resident_bytes_ = ResidentBytes();
    resident_due_ = Now() + std::chrono::milliseconds(250);
  }
  batch.header.set_server_resident_bytes(resident_bytes_);
  batch.Leave(Visit::NETWORK, Now());
  return next;
}

void Session::Sent() {
  std::unique_lock lock(mutex_);
  ++sent_;
  const Status status = ReleaseCredit();
  lock.unlock();
  if (!status.ok()) Fail(status);
}

void Session::Fail(const Status& reason) {
  {
    const std::scoped_lock lock(mutex_);
    if (!end_) end_ = reason;
  }
  pacer_.Cancel();
  source_->Cancel();
}

uint64_t Session::sent() {
  const std::scoped_lock lock(mutex_);
  return sent_;
}

Status Session::end() {
  const std::scoped_lock lock(mutex_);
  return end_.value_or(Status());
}

Status Session::EndOf(const Status& source) const {
  // A store that is gone is gone for the other servers too.
  if (absl::IsUnavailable(source)) return absl::AbortedError(source.message());
  return source.ok() && draining_ ? ShuttingDown() : source;
}

Status Session::Assign(const LoadRequest& request) {
  if (closing_) return {};
  const Steps& steps = open_.order().steps();
  for (const uint64_t step : request.steps()) {
    if (!steps.assigned() || !PositionOf(steps, step)) {
      return UsageError("step {} is not one that the order leaves to be assigned", step);
    }
  }
  const uint64_t assigned = assigned_ + request.steps_size();
  const uint64_t granted =
      std::min(granted_ + request.credit(), steps.count() > 0 ? steps.count() : UINT64_MAX);
  if (steps.assigned() && granted > assigned) {
    return UsageError("there is credit for more steps than are assigned");
  }
  if (std::max(assigned, granted) - sent_ > kMaxOutstandingBatches) {
    return Error(StatusCode::kResourceExhausted, "credit may be at most {} batches ahead",
                 kMaxOutstandingBatches);
  }
  assigned_ = assigned;
  granted_ = granted;
  credit_.Assign({request.steps().data(), static_cast<size_t>(request.steps_size())});
  return {};
}

Status Session::ReleaseCredit() {
  uint64_t wanted = granted_;
  if (open_.elastic()) {
    // Rather one at a time than none, even if batches have turned out larger than expected.
    wanted = std::min(granted_, std::max(released_, sent_ + 1));
    while (wanted < granted_ &&
           ClaimMemory(wanted + 1 - sent_, wanted - sent_ < 2 ? 1 : kElasticShare).ok()) {
      ++wanted;
    }
  } else {
    RETURN_IF_ERROR(ClaimMemory(wanted - sent_));
  }
  credit_.Grant(wanted - released_);
  released_ = wanted;
  if (closing_ && released_ == granted_) credit_.Close();
  return {};
}

Status Session::ClaimMemory(uint64_t outstanding, double share) {
  // gRPC may still hold one that has been sent.
  const uint64_t bytes = reading_bytes_ + (outstanding + 1) * (payload_bytes_ + overhead_bytes_);
  if (claim_.GrowTo(bytes, share)) return {};
  return Error(StatusCode::kResourceExhausted,
               "the server's memory budget has no room for {}\n"
               "Lower --prefetch, --batch-size or --lanes, or raise the server's --memory-bytes.",
               FormatBytes(static_cast<double>(bytes)));
}

}  // namespace feedbench
