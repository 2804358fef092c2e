#pragma once

#include <array>
#include <bit>
#include <cstdint>

#include "common/bytes.h"

namespace feedbench::pipeline {

// TFRecord's checksum: CRC-32C, rotated and offset.
inline uint32_t MaskedCrc32c(Bytes bytes) {
  static constexpr std::array<uint32_t, 256> kTable = [] {
    std::array<uint32_t, 256> table{};
    for (uint32_t byte = 0; byte < table.size(); ++byte) {
      uint32_t remainder = byte;
      for (int bit = 0; bit < 8; ++bit) remainder = (remainder >> 1) ^ (remainder % 2 * 0x82f63b78);
      table[byte] = remainder;
    }
    return table;
  }();
  uint32_t crc = ~0U;
  for (const uint8_t byte : bytes) crc = kTable[(crc ^ byte) & 0xff] ^ (crc >> 8);
  return std::rotr(~crc, 15) + 0xa282ead8;
}

}  // namespace feedbench::pipeline
