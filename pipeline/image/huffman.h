// The entropy coding of sequential JPEG (ITU-T T.81, annex F), where libjpeg spends four fifths of
// a photograph's time. Here a coefficient costs one lookup and no branch on its value, and a block
// that is not wanted costs a lookup for several.

#pragma once

#include <array>
#include <cstdint>
#include <span>

#include "common/bytes.h"

namespace feedbench::pipeline {

// Reads bits, the most significant first. It looks up to 16 bytes ahead, and checks no bounds.
class BitReader {
 public:
  explicit BitReader(const uint8_t* bytes = nullptr) : next_(bytes) {}

  // The next bits: 56 after Fill, less those dropped since.
  uint64_t window() const { return window_; }

  // Just past the last byte that a bit was dropped from.
  const uint8_t* position() const { return next_ - held_ / 8; }

  void Fill() {
    window_ |= __builtin_bswap64(Load<uint64_t>({next_, sizeof(uint64_t)})) >> held_;
    next_ += (63 - held_) / 8;
    held_ |= 56;
  }

  void Drop(unsigned bits) {
    window_ <<= bits;
    held_ -= bits;
  }

 private:
  const uint8_t* next_;
  uint64_t window_ = 0;
  uint64_t held_ = 0;
};

class HuffmanTable {
 public:
  static constexpr int kLongestCode = 16;
  // The most that one block can take, with BitReader's look ahead.
  static constexpr size_t kMostBlockBytes = 64 * 4 + 16;

  // As a DHT segment has them: how many codes there are of each length from 1, and their symbols.
  // They must make a prefix code, and the symbols must outlive the table.
  void Build(std::span<const uint8_t, kLongestCode> counts, const uint8_t* symbols);
  // SkipAc needs this as well.
  void BuildStrides();

  // These are false if the bits hold no code of the table.
  bool AddDc(BitReader& bits, int16_t& dc) const;
  // Stores the 63 coefficients after the first in natural order, in a block that is all zeros.
  bool ReadAc(BitReader& bits, int16_t* block) const;
  bool SkipAc(BitReader& bits) const;

 private:
  static constexpr int kIndexBits = 10;

  // A code, and the magnitude bits after it.
  struct Entry {
    int16_t Value(uint64_t window) const {
      return static_cast<int16_t>((window >> (64 - bits)) + bias);
    }

    // Of both. 0 if there is no such code.
    uint8_t bits;
    // How far along the zigzag it moves. The end of a block moves past any end.
    uint8_t advance;
    // Added to those bits, it cancels the code and gives the value its sign.
    uint16_t bias;
  };

  // All the entries that begin within one index, up to the end of a block.
  struct Stride {
    uint8_t bits;
    uint8_t advance;
  };

  static Entry EntryOf(uint32_t code, int length, uint8_t symbol, bool positive);
  static size_t IndexOf(uint64_t window) { return window >> (64 - kIndexBits); }
  Entry Next(BitReader& bits) const;
  Entry LongEntry(uint64_t window) const;

  // By a code and the bit after it, if they fit the index.
  std::array<Entry, 1 << kIndexBits> entries_;
  std::array<Stride, 1 << kIndexBits> strides_;
  // By length: the code after the last, and what turns a code into its symbol's place.
  std::array<uint32_t, kLongestCode + 1> ends_;
  std::array<uint32_t, kLongestCode + 1> places_;
  const uint8_t* symbols_;
};

}  // namespace feedbench::pipeline
