#pragma once

#include "pipeline/image/decoder.h"

namespace feedbench {

// Decodes little more than the region: rows above and columns beside it cost only their Huffman
// decoding, and rows below it nothing.
StatusOr<std::unique_ptr<ImageDecoder>> OpenJpeg(std::span<const uint8_t> bytes);

}  // namespace feedbench
