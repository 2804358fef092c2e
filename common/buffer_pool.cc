#include "common/buffer_pool.h"

#include <sched.h>
#include <sys/mman.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <bit>
#include <cstdlib>
#include <cstring>
#include <map>
#include <mutex>
#include <utility>
#include <vector>

// The module for PyTorch is also compiled on hosts as old as that, where the wheel supplies it.
#if !__GLIBC_PREREQ(2, 29)
extern "C" int getcpu(unsigned* cpu, unsigned* node) noexcept;
#endif

namespace feedbench {
namespace {

// A process may have only so many mappings, and tiny batches are read ahead by the thousand.
constexpr size_t kLeastMappedBytes = 256 << 10;
constexpr size_t kAlignment = 64;
constexpr size_t kMostNodes = 8;

struct Block {
  Buffer memory;
  size_t bytes = 0;
  size_t node = 0;
};

class FreeList {
 public:
  // The block returned last, which is the likeliest to be in cache still.
  Block Take(size_t octave) {
    if (count_ == 0) return {};
    const std::scoped_lock lock(mutex_);
    std::vector<Block>& blocks = by_octave_[octave];
    if (blocks.empty()) return {};
    Block block = std::move(blocks.back());
    blocks.pop_back();
    --count_;
    return block;
  }

  void Put(size_t octave, Block block) {
    const std::scoped_lock lock(mutex_);
    by_octave_[octave].push_back(std::move(block));
    ++count_;
  }

 private:
  std::mutex mutex_;
  std::atomic<size_t> count_ = 0;
  // Sizes are kept apart, or else every block would grow to the largest size that is ever wanted.
  std::map<size_t, std::vector<Block>> by_octave_;
};

}  // namespace

Buffer AllocateUntouched(size_t bytes) {
  if (bytes < kLeastMappedBytes) {
    const size_t size = (bytes / kAlignment + 1) * kAlignment;
    void* memory = std::aligned_alloc(kAlignment, size);
    if (memory == nullptr) return nullptr;
    return {static_cast<uint8_t*>(std::memset(memory, 0, size)), std::free};
  }
  // The kernel copies with `rep movsb`, which AMD's Zen 3 runs 14 times slower if the destination
  // lies 1 to 31 bytes further into its page than the source. A page-aligned payload, sent behind
  // gRPC's few bytes of framing into a fresh socket page, is just that case.
  constexpr size_t kOffsetInPage = 2048;
  const size_t size = kOffsetInPage + bytes;
  void* memory = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (memory == MAP_FAILED) return nullptr;
  madvise(memory, size, MADV_HUGEPAGE);
  return {static_cast<uint8_t*>(memory) + kOffsetInPage,
          [memory, size](uint8_t*) { munmap(memory, size); }};
}

Buffer AllocateResident(size_t bytes) {
  Buffer buffer = AllocateUntouched(bytes);
  // Untouched pages all map to one zero page, which would make copying from them seem free.
  if (buffer) std::memset(buffer.get(), 0, bytes);
  return buffer;
}

struct BufferPool::FreeLists : std::array<FreeList, kMostNodes> {};

BufferPool::BufferPool(Allocator allocate)
    : allocate_(std::move(allocate)), free_lists_(std::make_shared<FreeLists>()) {}

Buffer BufferPool::Acquire(size_t bytes) {
  const size_t octave = std::bit_width(bytes);
  unsigned node = 0;
  getcpu(nullptr, &node);
  Block block;
  for (size_t i = 0; i < kMostNodes && !block.memory; ++i)
    block = (*free_lists_)[(node + i) % kMostNodes].Take(octave);
  if (!block.memory || block.bytes < bytes) {
    // A block that proved too small means that sizes vary, so its successor gets room to spare.
    const size_t size = std::max<size_t>(block.memory ? bytes + bytes / 8 : bytes, 1);
    block.memory.reset();
    block = {allocate_(size), size, node % kMostNodes};
    if (!block.memory) return nullptr;
  }
  uint8_t* start = block.memory.get();
  return {start, [free_lists = free_lists_, octave, block = std::move(block)](uint8_t*) mutable {
            FreeList& list = (*free_lists)[block.node];
            list.Put(octave, std::move(block));
          }};
}

}  // namespace feedbench
