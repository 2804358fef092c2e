#include "trainer_client/feed_stage.h"

#include <exception>
#include <utility>

#include "common/text.h"

namespace feedbench {
namespace {

// libtorch's messages go on with a stack trace.
std::string_view FirstLine(const std::exception& error) {
  return Split(error.what(), '\n').front();
}

}  // namespace

StatusOr<std::unique_ptr<Feed>> OpenFeed(const std::string& device,
                                         const Normalization& normalization) {
  if (device == "none") return nullptr;
  try {
    return std::make_unique<Feed>(device, normalization);
  } catch (const std::exception& error) {
    return Error(StatusCode::kFailedPrecondition,
                 "the device {} cannot be used: {}\nPass --device cpu or --device none.", device,
                 FirstLine(error));
  }
}

FeedStage::FeedStage(BatchSource& source, Feed* feed, const Trial& trial, const Schedule* schedule)
    : source_(source),
      feed_(feed),
      schedule_(schedule),
      rank_(trial.open().order().recipe().rank()),
      pacer_(trial.feed_limit()),
      thread_([this] {
        pthread_setname_np(pthread_self(), "feed");
        for (bool more = true; more;) {
          Outcome outcome = FeedNext();
          more = outcome.ok() && outcome->has_value();
          more &= usable_.Push(std::move(outcome));
        }
      }) {}

FeedStage::~FeedStage() {
  usable_.Close();
  pacer_.Cancel();
  source_.Cancel();
}

FeedStage::Outcome FeedStage::FeedNext() {
  ASSIGN_OR_RETURN(std::optional<Batch> batch, source_.Next());
  if (!batch) return std::nullopt;
  UsableBatch usable;
  ASSIGN_OR_RETURN(usable.memory, feed_ != nullptr ? Push(*batch) : batch->payload);
  if (schedule_ != nullptr) {
    const uint64_t step = batch->header.step();
    usable.hash =
        HashBatch(*batch, schedule_->Epoch(step), rank_, step % schedule_->steps_per_epoch());
  }
  usable.header = std::move(batch->header);
  return usable;
}

StatusOr<Buffer> FeedStage::Push(Batch& batch) {
  const Tensor* images = batch.Find(kImages);

  pacer_.Admit(batch.samples());
  try {
    const Instant began = Now();
    DeviceBatch fed =
        feed_->Push(images != nullptr ? HostBatch{batch.bytes(), batch.Bytes(*images),
                                                  images->type() == Tensor::FLOAT32}
                                      : HostBatch{batch.bytes(), batch.bytes().first(0)});
    batch.Leave(Visit::FEED, began);
    return std::move(fed.payload);
  } catch (const std::exception& error) {
    return Error(StatusCode::kInternal, "feeding {}: {}", feed_->device(), FirstLine(error));
  }
}

}  // namespace feedbench
