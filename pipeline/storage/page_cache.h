// Seeing into the kernel's page cache and emptying it, with no privilege but that of reading.

#pragma once

#include <cstdint>
#include <optional>

#include "common/file.h"
#include "pipeline/storage/store.h"

namespace feedbench::pipeline {

// Exact for a file that this user owns or may write. For another the kernel will not say, so one
// page stands for the range. Empty if the file system allows neither.
std::optional<Residency> ResidentPart(const Descriptor& file, uint64_t offset, uint64_t length);

// Also writes out what is dirty, which could not be dropped otherwise.
void EvictFile(const Descriptor& file);

// Every clean page that the range touches.
void EvictRange(const Descriptor& file, uint64_t offset, uint64_t length);

}  // namespace feedbench::pipeline
