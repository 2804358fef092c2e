#include <atomic>
#include <bit>
#include <cstring>
#include <map>
#include <mutex>

#include "common/buffer_pool.h"
#include "common/text.h"
#include "common/units.h"
#include "common/worker_pool.h"
#include "pipeline/dataset/block_shuffle.h"
#include "pipeline/fetcher.h"
#include "pipeline/storage/decompressor.h"

namespace feedbench::pipeline {
namespace {

struct Totals {
  std::atomic<uint64_t> spent_bytes = 0;
  std::atomic<uint64_t> useful_bytes = 0;
};

struct Assembly;

// A block on its way into memory, or there. It lives as long as a lane or a batch needs it.
struct Loaded {
  ~Loaded() {
    totals.spent_bytes += stored_bytes;
    totals.useful_bytes += useful_bytes;
  }

  uint64_t StoredShare(uint32_t length) const {
    return static_cast<uint64_t>(
        length * std::min(static_cast<double>(stored_bytes) / static_cast<double>(bytes + 1), 1.0));
  }

  Totals& totals;
  const Object object;
  const bool compressed;
  // Where `memory` starts in the object, once decompressed, and how long it is.
  const uint64_t offset;
  const uint64_t bytes;
  const uint64_t stored_bytes = compressed ? object.size : bytes;
  uint64_t useful_bytes = 0;
  Buffer memory;

  // These need the fetcher's mutex.
  std::optional<Status> outcome;
  std::vector<std::shared_ptr<Assembly>> waiting;
};

// A batch that waits for its blocks.
struct Assembly {
  struct Copy {
    const Loaded* from;
    uint64_t offset;
    uint32_t length;
  };

  std::vector<Copy> copies;
  std::vector<std::shared_ptr<Loaded>> blocks;
  // Those that no earlier batch has asked for.
  std::vector<std::shared_ptr<Loaded>> fresh;
  std::span<uint8_t> into;
  Reader::Done done;

  // These need the fetcher's mutex.
  size_t awaited = 1;
  Instant began = Instant::max();
  Status status;
};

class BlockFetcher final : public Fetcher {
 public:
  BlockFetcher(const Dataset& dataset, const Recipe& recipe, std::unique_ptr<Reader> reader,
               WorkerPool& unpackers)
      : dataset_(dataset),
        schedule_(dataset.size(), recipe),
        shuffle_(dataset, recipe),
        lanes_(BlockSettings(recipe).lanes),
        queue_(unpackers),
        reader_(std::move(reader)) {}

  ~BlockFetcher() override {
    reader_.reset();
    queue_.Close();
    // A batch and the block that it waits for hold each other.
    for (const auto& [block, owner] : loading_) block->waiting.clear();
  }

  Fetch Plan(uint64_t step, bool last) override {
    Fetch fetch;
    auto assembly = std::make_shared<Assembly>();
    Lane& lane = lanes_[shuffle_.Lane(step)];
    for (const BlockShuffle::Pick& pick : shuffle_.Picks(step)) {
      // Steps that went to another loader leave blocks that were never used up.
      const std::pair window(schedule_.Epoch(step), pick.window);
      if (std::exchange(lane.window, window) != window) lane.held.clear();
      const auto held = lane.held.try_emplace(pick.piece).first;
      if (!held->second.block)
        held->second = {Obtain(pick, window.first, *assembly), pick.piece.count};
      const Sample& sample = dataset_.sample(pick.id);
      held->second.block->useful_bytes += sample.length;
      fetch.needed_bytes += held->second.block->StoredShare(sample.length);
      assembly->copies.push_back({held->second.block.get(), sample.offset, sample.length});
      assembly->blocks.push_back(held->second.block);
      if (--held->second.uses_left == 0) lane.held.erase(held);
      fetch.picks.push_back({pick.id, pick.seed});
    }
    if (last) lanes_.assign(lanes_.size(), {});
    std::ranges::sort(assembly->blocks);
    assembly->blocks.erase(std::ranges::unique(assembly->blocks).begin(), assembly->blocks.end());
    for (const std::shared_ptr<Loaded>& block : assembly->fresh) fetch.block_bytes += block->bytes;
    fetch.start = [this, assembly](std::span<uint8_t> into, Reader::Done done) {
      assembly->into = into;
      assembly->done = std::move(done);
      Start(assembly);
    };
    return fetch;
  }

  void TakeTraffic(Traffic& traffic) override {
    reader_->TakeTraffic(traffic);
    traffic.set_spent_bytes(totals_.spent_bytes.exchange(0));
    traffic.set_useful_bytes(totals_.useful_bytes.exchange(0));
  }

 private:
  struct Held {
    std::shared_ptr<Loaded> block;
    uint32_t uses_left = 0;
  };

  struct Lane {
    // The epoch, and the window in it.
    std::pair<uint64_t, uint32_t> window;
    std::map<Block, Held> held;
  };

  // Lanes that split a compressed shard share it, as long as one of them holds it.
  std::shared_ptr<Loaded> Obtain(const BlockShuffle::Pick& pick, uint64_t epoch,
                                 Assembly& assembly) {
    const Sample& first = dataset_.sample(pick.piece.first);
    const Object object = dataset_.index->objects[first.object];
    if (!dataset_.index->IsCompressed(first.object)) {
      return assembly.fresh.emplace_back(
          new Loaded{totals_, object, false, first.offset, BlockSpan(dataset_, pick.piece)});
    }
    if (std::exchange(unpacked_epoch_, epoch) != epoch) unpacked_.clear();
    std::erase_if(unpacked_, [](const auto& entry) { return entry.second.expired(); });
    if (std::shared_ptr<Loaded> shared = unpacked_[pick.block].lock()) return shared;
    unpacked_[pick.block] = assembly.fresh.emplace_back(
        new Loaded{totals_, object, true, 0, BlockSpan(dataset_, pick.block)});
    return assembly.fresh.back();
  }

  void Start(const std::shared_ptr<Assembly>& assembly) {
    {
      const std::scoped_lock lock(mutex_);
      for (const std::shared_ptr<Loaded>& block : assembly->fresh) loading_[block.get()] = block;
      for (const std::shared_ptr<Loaded>& block : assembly->blocks) {
        if (block->outcome) {
          assembly->status.Update(*block->outcome);
        } else {
          ++assembly->awaited;
          block->waiting.push_back(assembly);
        }
      }
    }
    for (const std::shared_ptr<Loaded>& block : std::exchange(assembly->fresh, {})) Load(*block);
    const std::scoped_lock lock(mutex_);
    CountDown(assembly);
  }

  // `loading_` keeps the block alive until Arrive.
  void Load(Loaded& block) {
    block.memory = Acquire(block.bytes);
    const Buffer stored = block.compressed ? Acquire(block.stored_bytes) : block.memory;
    if (!block.memory || !stored) {
      return Arrive(block,
                    Error(StatusCode::kResourceExhausted, "a block of {} does not fit in memory",
                          FormatBytes(static_cast<double>(block.bytes))),
                    Now());
    }
    const Read read{block.object, block.offset, {stored.get(), block.stored_bytes}};
    reader_->Submit({read}, [this, &block, stored, read](const Status& status, Instant began) {
      if (!status.ok() || !block.compressed) return Arrive(block, status, began);
      queue_.Push([this, &block, stored, read, began] {
        const Status unpacked = Decompress(read.into, {block.memory.get(), block.bytes});
        Arrive(block, Annotate(unpacked, "decompressing " + Printable(block.object.key)), began);
      });
    });
  }

  // Blocks differ a little in size. Rounded up, each fits the buffer that any other has left.
  Buffer Acquire(uint64_t bytes) {
    constexpr uint64_t kLargestRounded = 16 << 20;
    return buffers_.Acquire(bytes < kLargestRounded ? std::bit_ceil(bytes) : bytes);
  }

  void Arrive(Loaded& block, const Status& status, Instant began) {
    const std::scoped_lock lock(mutex_);
    block.outcome = status;
    const std::vector<std::shared_ptr<Assembly>> waiting = std::move(block.waiting);
    loading_.erase(&block);
    for (const std::shared_ptr<Assembly>& assembly : waiting) {
      assembly->began = std::min(assembly->began, began);
      assembly->status.Update(status);
      CountDown(assembly);
    }
  }

  // Needs `mutex_`.
  void CountDown(const std::shared_ptr<Assembly>& assembly) {
    if (--assembly->awaited == 0) queue_.Push([assembly] { Assemble(*assembly); });
  }

  static void Assemble(Assembly& assembly) {
    const Instant began = std::min(assembly.began, Now());
    uint8_t* into = assembly.into.data();
    if (!assembly.status.ok()) assembly.copies.clear();
    for (const auto& [from, offset, length] : assembly.copies) {
      std::memcpy(into, from->memory.get() + (offset - from->offset), length);
      into += length;
    }
    assembly.blocks.clear();
    std::exchange(assembly.done, nullptr)(assembly.status, began);
  }

  const Dataset& dataset_;
  const Schedule schedule_;
  BlockShuffle shuffle_;
  Totals totals_;
  BufferPool buffers_;

  // These belong to the thread that plans.
  std::vector<Lane> lanes_;
  std::map<Block, std::weak_ptr<Loaded>> unpacked_;
  uint64_t unpacked_epoch_ = 0;

  std::mutex mutex_;
  std::map<Loaded*, std::shared_ptr<Loaded>> loading_;

  WorkerPool::Queue queue_;
  std::unique_ptr<Reader> reader_;
};

}  // namespace

std::unique_ptr<Fetcher> NewBlockFetcher(const Dataset& dataset, const Recipe& recipe,
                                         std::unique_ptr<Reader> reader, WorkerPool& unpackers) {
  return std::make_unique<BlockFetcher>(dataset, recipe, std::move(reader), unpackers);
}

}  // namespace feedbench::pipeline
