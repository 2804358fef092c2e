#include "common/buffer_pool.h"

#include <sys/mman.h>

#include <algorithm>
#include <cstring>
#include <mutex>
#include <utility>
#include <vector>

namespace feedbench {

Buffer AllocateResident(size_t bytes) {
  void* memory = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (memory == MAP_FAILED) return nullptr;
  madvise(memory, bytes, MADV_HUGEPAGE);
  // Untouched pages all map to one zero page, which would make copying from them seem free.
  std::memset(memory, 0, bytes);
  return {static_cast<uint8_t*>(memory), [bytes](uint8_t* start) { munmap(start, bytes); }};
}

struct BufferPool::Shelf {
  struct Block {
    Buffer memory;
    size_t bytes = 0;
  };

  // The block returned last, which is the likeliest to be in cache still.
  Block Take() {
    const std::scoped_lock lock(mutex);
    if (blocks.empty()) return {};
    Block block = std::move(blocks.back());
    blocks.pop_back();
    return block;
  }

  void Put(Block block) {
    const std::scoped_lock lock(mutex);
    blocks.push_back(std::move(block));
  }

  std::mutex mutex;
  std::vector<Block> blocks;
};

BufferPool::BufferPool(Allocator allocate)
    : allocate_(std::move(allocate)), shelf_(std::make_shared<Shelf>()) {}

Buffer BufferPool::Acquire(size_t bytes) {
  Shelf::Block block = shelf_->Take();
  if (!block.memory || block.bytes < bytes) {
    // A block that proved too small means that sizes vary, so its successor gets room to spare.
    const size_t size = std::max<size_t>(block.memory ? bytes + bytes / 8 : bytes, 1);
    block.memory.reset();
    block = {allocate_(size), size};
    if (!block.memory) return nullptr;
  }
  uint8_t* start = block.memory.get();
  return {start, [shelf = shelf_, block = std::move(block)](uint8_t*) mutable {
            shelf->Put(std::move(block));
          }};
}

}  // namespace feedbench
