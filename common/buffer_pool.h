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

// Aligned for any vector and zeroed, with its page faults already paid. Null if memory has run out.
Buffer AllocateResident(size_t bytes);

// Hands out buffers and takes them back when their last user lets go, so that a steady state
// allocates none. It holds as many as were ever in use at once: its users bound that by credit.
// Any number of threads may share one, and buffers may outlive it.
class BufferPool {
 public:
  using Allocator = std::function<Buffer(size_t bytes)>;

  explicit BufferPool(Allocator allocate = AllocateResident);

  // At least `bytes`, holding whatever its last user left. Null if memory has run out.
  Buffer Acquire(size_t bytes);

 private:
  struct Shelf;

  Allocator allocate_;
  std::shared_ptr<Shelf> shelf_;
};

}  // namespace feedbench
