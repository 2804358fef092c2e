#include "loader_server/session.h"

#include <algorithm>
#include <utility>

#include "common/machine.h"
#include "common/units.h"
#include "pipeline/read_source.h"

namespace feedbench {
namespace {

constexpr uint64_t kMaxOutstandingBatches = 1 << 16;
constexpr uint32_t kMaxChunkBytes = 64 << 20;
constexpr uint64_t kMaxPlainBatchBytes = 2'000'000'000;

}  // namespace

Session::Session(const Open& open, std::optional<Dataset> dataset, MemoryBudget& memory)
    : open_(open),
      dataset_(std::move(dataset)),
      reading_bytes_(dataset_ ? ReadingBytes(*dataset_, open.order()) : 0),
      claim_(memory),
      batch_bytes_(ExpectedBatchBytes(this->dataset(), open.order())),
      buffers_([this](size_t bytes) -> Buffer {
        // Untransformed images can be far larger than expected.
        std::unique_lock lock(mutex_);
        batch_bytes_ = std::max<uint64_t>(batch_bytes_, bytes);
        if (!ClaimMemory().ok()) return nullptr;
        lock.unlock();
        return AllocateResident(bytes);
      }),
      pacer_(open.order().network_limit()) {}

StatusOr<std::shared_ptr<Session>> Session::Create(const Open& open, std::optional<Dataset> dataset,
                                                   WorkerPool& workers, MemoryBudget& memory) {
  RETURN_IF_ERROR(CheckOrder(open.order()));
  if (open.chunk_bytes() > kMaxChunkBytes) return UsageError("a chunk may be at most 64 MiB");
  if (open.plain() &&
      (open.order().scope() != Order::BLANK || open.order().blank_bytes() > kMaxPlainBatchBytes)) {
    return UsageError("plain messages carry only blank batches of at most 2 GB");
  }
  std::shared_ptr<Session> session(new Session(open, std::move(dataset), memory));
  RETURN_IF_ERROR(session->ClaimMemory());
  ASSIGN_OR_RETURN(session->source_, OpenPipeline(session->dataset(), open.order(),
                                                  {session->credit_, workers, session->buffers_}));
  return session;
}

void Session::Grant(uint32_t batches) {
  Status status;
  {
    const std::scoped_lock lock(mutex_);
    granted_ += batches;
    if (const uint64_t steps = open_.order().steps().count(); steps > 0) {
      granted_ = std::min(granted_, steps);
    }
    status = ClaimMemory();
  }
  if (!status.ok()) return Fail(status);
  credit_.Grant(batches);
}

NextBatch Session::Next() {
  const std::scoped_lock turn(turn_);
  std::unique_lock lock(mutex_);
  if (end_) return Ending();
  lock.unlock();
  NextBatch next = source_->Next();
  if (next.ok() && *next) pacer_.Admit((*next)->samples());

  lock.lock();
  if (!end_ && (!next.ok() || !*next)) end_ = next.status();
  if (end_) return Ending();
  Batch& batch = **next;
  ++sent_;
  if (batch.payload) {
    batch_bytes_ =
        std::max(batch_bytes_, batch.header.payload_bytes() + batch.header.stored_bytes());
  }
  batch.header.set_server_cpu_seconds(ProcessUsage().cpu_seconds());
  batch.Leave(Visit::NETWORK, Now());
  return next;
}

void Session::Fail(const Status& reason) {
  {
    const std::scoped_lock lock(mutex_);
    if (!end_) end_ = reason;
  }
  pacer_.Cancel();
  source_->Cancel();
}

Status Session::ClaimMemory() {
  const uint64_t outstanding = granted_ - sent_;
  if (outstanding > kMaxOutstandingBatches) {
    return Error(StatusCode::kResourceExhausted, "credit may be at most {} batches ahead",
                 kMaxOutstandingBatches);
  }
  // One more is being sent.
  const uint64_t bytes = reading_bytes_ + (outstanding + 1) * batch_bytes_;
  if (claim_.GrowTo(bytes)) return {};
  return Error(StatusCode::kResourceExhausted,
               "the server's memory budget has no room for {}\n"
               "Lower --prefetch, --batch-size or --lanes, or raise the server's --memory-bytes.",
               FormatBytes(static_cast<double>(bytes)));
}

}  // namespace feedbench
