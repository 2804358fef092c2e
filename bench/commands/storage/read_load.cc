#include "bench/commands/storage/read_load.h"

#include <algorithm>
#include <condition_variable>
#include <mutex>

#include "common/buffer_pool.h"
#include "common/histogram.h"
#include "common/interrupt.h"
#include "common/machine.h"
#include "pipeline/dataset/schedule.h"
#include "pipeline/random.h"

namespace feedbench::bench::storage {
namespace {

constexpr std::chrono::milliseconds kLongestReadWarmUp(500);
constexpr std::chrono::milliseconds kInterruptInterval(50);

class ReadLoad {
 public:
  ReadLoad(const pipeline::Store& store, ReadOrder& order, uint32_t concurrency, Duration duration)
      : order_(order),
        duration_(duration),
        slots_(concurrency),
        reader_(store.NewReader(concurrency)) {}

  StatusOr<ReadMeasurement> Run(const std::function<Status()>& meet) {
    for (Slot& slot : slots_) {
      slot.buffer = AllocateResident(order_.longest_bytes());
      if (!slot.buffer)
        return Error(StatusCode::kResourceExhausted, "the reads do not fit in memory");
    }
    const Usage before = ProcessUsage();
    std::unique_lock lock(mutex_);
    const Instant warm_at = Now() + std::min<Duration>(duration_ / 4, kLongestReadWarmUp);
    for (Slot& slot : slots_) Issue(slot);
    // Each slot first opens its connection.
    Await(
        lock, [&] { return warm_ == slots_.size() && Now() >= warm_at; }, meet);
    opened_ = Now();
    // The load stays whole until every read that touches the period has ended.
    Await(
        lock, [&] { return past_period_ == slots_.size(); }, meet);
    over_ = true;
    RETURN_IF_ERROR(status_);
    reader_->TakeTraffic(*measured_.mutable_traffic());
    const Usage after = ProcessUsage();
    measured_.mutable_traffic()->set_device_bytes(after.device_bytes() - before.device_bytes());
    measured_.set_cpu_seconds_per_read((after.cpu_seconds() - before.cpu_seconds()) /
                                       static_cast<double>(measured_.reads()));
    measured_.set_reads_per_second(reads_ / ToSeconds(duration_));
    measured_.set_bytes_per_second(bytes_ / ToSeconds(duration_));
    return measured_;
  }

 private:
  struct Slot {
    Buffer buffer;
    bool warm = false;
    bool past_period = false;
  };

  // These need `mutex_`.
  void Await(std::unique_lock<std::mutex>& lock, const std::function<bool()>& reached,
             const std::function<Status()>& meet) {
    while (status_.ok() && !reached()) {
      changed_.wait_for(lock, kInterruptInterval);
      status_.Update(CheckInterrupt());
    }
    if (!status_.ok()) return;
    lock.unlock();
    const Status met = meet();
    lock.lock();
    status_.Update(met);
  }

  void Issue(Slot& slot) {
    const pipeline::Read read = order_.Next({slot.buffer.get(), order_.longest_bytes()});
    reader_->Submit({read}, [this, &slot, issued = Now(), bytes = read.into.size()](
                                const Status& status, Instant) {
      const std::scoped_lock lock(mutex_);
      if (over_ || !status_.ok()) return;
      status_ = status;
      Count(slot, issued, Now(), bytes);
      if (status_.ok()) Issue(slot);
    });
  }

  void Count(Slot& slot, Instant issued, Instant ended, size_t bytes) {
    measured_.set_reads(measured_.reads() + 1);
    warm_ += std::exchange(slot.warm, true) ? 0 : 1;
    if (!opened_) return;
    const Instant closes = *opened_ + duration_;
    if (ended >= closes && !std::exchange(slot.past_period, true) &&
        ++past_period_ == slots_.size())
      changed_.notify_one();
    const Duration inside = std::min(ended, closes) - std::max(issued, *opened_);
    if (inside <= Duration(0)) return;
    const double share = ToSeconds(inside) / ToSeconds(ended - issued);
    reads_ += share;
    bytes_ += share * static_cast<double>(bytes);
    Record(ended - issued, *measured_.mutable_latency());
  }

  ReadOrder& order_;
  const Duration duration_;

  std::mutex mutex_;
  std::condition_variable changed_;
  std::vector<Slot> slots_;
  size_t warm_ = 0;
  size_t past_period_ = 0;
  bool over_ = false;
  std::optional<Instant> opened_;

  double reads_ = 0;
  double bytes_ = 0;
  ReadMeasurement measured_;
  Status status_;

  const std::unique_ptr<pipeline::Reader> reader_;
};

}  // namespace

ReadOrder::ReadOrder(const pipeline::Listing& objects, uint32_t read_bytes, uint32_t client,
                     uint32_t clients)
    : objects_(objects), read_bytes_(read_bytes), clients_(clients), position_(client) {
  for (const uint32_t id : objects.ids()) {
    starts_.push_back(starts_.back() + (objects[id].size + read_bytes - 1) / read_bytes);
    longest_bytes_ = std::max(longest_bytes_, std::min<uint64_t>(objects[id].size, read_bytes));
  }
}

pipeline::Read ReadOrder::Next(std::span<uint8_t> buffer) {
  const uint64_t reads = starts_.back();
  const uint64_t number = pipeline::Permuted(
      position_ % reads, reads, pipeline::DeriveSeed({read_bytes_, position_ / reads}));
  position_ += clients_;
  const size_t id = std::ranges::upper_bound(starts_, number) - starts_.begin() - 1;
  const uint64_t offset = (number - starts_[id]) * read_bytes_;
  return {objects_[id], offset,
          buffer.first(std::min<uint64_t>(read_bytes_, objects_[id].size - offset))};
}

StatusOr<ReadMeasurement> MeasureReads(const pipeline::Store& store, ReadOrder& order,
                                       uint32_t concurrency, Duration duration,
                                       const std::function<Status()>& meet) {
  return StartingThreads([&] { return ReadLoad(store, order, concurrency, duration).Run(meet); });
}

}  // namespace feedbench::bench::storage
