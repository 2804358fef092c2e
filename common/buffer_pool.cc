#include "common/buffer_pool.h"

#include <sys/mman.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>
#include <mutex>
#include <utility>
#include <vector>

namespace feedbench {

Buffer AllocateResident(size_t bytes) {
  // The kernel copies with `rep movsb`, which AMD's Zen 3 runs 14 times slower if the destination
  // lies 1 to 31 bytes further into its page than the source. A page-aligned payload, sent behind
  // gRPC's few bytes of framing into a fresh socket page, is just that case.
  constexpr size_t kOffsetInPage = 2048;
  const size_t size = kOffsetInPage + bytes;
  void* memory = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (memory == MAP_FAILED) return nullptr;
  madvise(memory, size, MADV_HUGEPAGE);
  // Untouched pages all map to one zero page, which would make copying from them seem free.
  std::memset(memory, 0, size);
  return {static_cast<uint8_t*>(memory) + kOffsetInPage,
          [memory, size](uint8_t*) { munmap(memory, size); }};
}

struct BufferPool::Shelf {
  struct Block {
    Buffer memory;
    size_t bytes = 0;
  };

  // The block returned last, which is the likeliest to be in cache still.
  Block Take(size_t octave) {
    const std::scoped_lock lock(mutex);
    std::vector<Block>& blocks = by_octave[octave];
    if (blocks.empty()) return {};
    Block block = std::move(blocks.back());
    blocks.pop_back();
    return block;
  }

  void Put(size_t octave, Block block) {
    const std::scoped_lock lock(mutex);
    by_octave[octave].push_back(std::move(block));
  }

  std::mutex mutex;
  // Sizes are kept apart, or else every block would grow to the largest size that is ever wanted.
  std::array<std::vector<Block>, 65> by_octave;
};

BufferPool::BufferPool(Allocator allocate)
    : allocate_(std::move(allocate)), shelf_(std::make_shared<Shelf>()) {}

Buffer BufferPool::Acquire(size_t bytes) {
  const size_t octave = std::bit_width(bytes);
  Shelf::Block block = shelf_->Take(octave);
  if (!block.memory || block.bytes < bytes) {
    // A block that proved too small means that sizes vary, so its successor gets room to spare.
    const size_t size = std::max<size_t>(block.memory ? bytes + bytes / 8 : bytes, 1);
    block.memory.reset();
    block = {allocate_(size), size};
    if (!block.memory) return nullptr;
  }
  uint8_t* start = block.memory.get();
  return {start, [shelf = shelf_, octave, block = std::move(block)](uint8_t*) mutable {
            shelf->Put(octave, std::move(block));
          }};
}

}  // namespace feedbench
