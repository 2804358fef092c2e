// Reusable buffers. Uses the standard library alone, so that the feed can be built without the
// rest.

#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>

namespace feedbench {

// The memory lives, and stays out of its pool, as long as any copy of the pointer does.
using Buffer = std::shared_ptr<uint8_t>;

// Aligned for any vector, and zeroed. Null if memory has run out. Its pages are placed by the
// threads that first write to them, on their own NUMA nodes.
Buffer AllocateUntouched(size_t bytes);

// With its page faults already paid, for memory that is read without having been written.
Buffer AllocateResident(size_t bytes);

// Hands out buffers and takes them back when their last user lets go, so that a steady state
// allocates none. It holds as many as were ever in use at once: its users bound that by credit.
// Any number of threads may share one, and buffers may outlive it. Each NUMA node has its own lock,
// and is offered the buffers that were first taken on it before any others.
class BufferPool {
 public:
  using Allocator = std::function<Buffer(size_t bytes)>;

  explicit BufferPool(Allocator allocate = AllocateUntouched);

  // At least `bytes`, holding whatever its last user left. Null if memory has run out.
  Buffer Acquire(size_t bytes);

 private:
  struct FreeLists;

  Allocator allocate_;
  std::shared_ptr<FreeLists> free_lists_;
};

}  // namespace feedbench
