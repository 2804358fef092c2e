#pragma once

#include <cstddef>

#include "common/buffer_pool.h"

namespace feedbench::trainer_client {

// Page-locked host memory from NVIDIA's driver, on the calling thread's NUMA node. libtorch's own
// allocator would pin the next power of two, which no memory budget knows of. CUDA must have been
// started. Null if memory has run out.
Buffer AllocatePinned(int gpu, size_t bytes);

}  // namespace feedbench::trainer_client
