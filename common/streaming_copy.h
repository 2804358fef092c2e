#pragma once

#include <cstddef>
#include <cstdint>

namespace feedbench {

// memcpy that writes around the cache. It neither reads the destination first nor evicts anything
// for it, which suits a batch: larger than the cache, and read next by another core or a device.
// Other threads see the bytes once this returns.
void StreamingCopy(uint8_t* to, const uint8_t* from, size_t bytes);

}  // namespace feedbench
