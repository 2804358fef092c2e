#pragma once

#include "pipeline/image/decoder.h"

namespace feedbench {

// Drops alpha, ignores gamma, and keeps the high byte of 16-bit values.
StatusOr<std::unique_ptr<ImageDecoder>> OpenPng(std::span<const uint8_t> bytes);

}  // namespace feedbench
