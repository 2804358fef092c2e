#include "pipeline/image/huffman.h"

#include <algorithm>

namespace feedbench::pipeline {
namespace {

constexpr size_t kLastCoefficient = 63;
constexpr uint8_t kEndOfBlock = 64;
// The most that a stride advances before its last entry. So one that begins further than this
// from a block's end cannot run into the next block.
constexpr size_t kLongestLead = 7;

// Each place along the zigzag, as a place in the block. What runs past the end lands on the last
// coefficient, as in libjpeg. So does the zero that ends a block.
constexpr auto kZigzag = [] {
  std::array<uint8_t, kLastCoefficient + kEndOfBlock> places{};
  places.fill(kLastCoefficient);
  size_t next = 0;
  for (int diagonal = 0; diagonal < 15; ++diagonal) {
    for (int step = 0; step <= diagonal; ++step) {
      const int row = diagonal % 2 == 1 ? step : diagonal - step;
      const int column = diagonal - row;
      if (row < 8 && column < 8) places[next++] = static_cast<uint8_t>(8 * row + column);
    }
  }
  return places;
}();

}  // namespace

HuffmanTable::Entry HuffmanTable::EntryOf(uint32_t code, int length, uint8_t symbol,
                                          bool positive) {
  const int zeros = symbol >> 4;
  const int magnitude_bits = symbol & 15;
  const bool ends = magnitude_bits == 0 && zeros != 15;
  const uint32_t sign_offset = positive ? 0 : (1U << magnitude_bits) - 1;
  return {static_cast<uint8_t>(length + magnitude_bits),
          static_cast<uint8_t>(ends ? kEndOfBlock : zeros + 1),
          static_cast<uint16_t>(-(code << magnitude_bits) - sign_offset)};
}

void HuffmanTable::Build(std::span<const uint8_t, kLongestCode> counts, const uint8_t* symbols) {
  symbols_ = symbols;
  Entry* entry = entries_.data();
  uint32_t code = 0;
  uint32_t place = 0;
  for (int length = 1; length <= kLongestCode; ++length, code *= 2) {
    places_[length] = place - code;
    ends_[length] = code + counts[length - 1];
    for (; code < ends_[length]; ++code, ++place) {
      if (length >= kIndexBits) continue;
      for (const bool positive : {false, true}) {
        entry = std::fill_n(entry, 1 << (kIndexBits - length - 1),
                            EntryOf(code, length, symbols[place], positive));
      }
    }
  }
  std::fill(entry, entries_.data() + entries_.size(), Entry{});
}

void HuffmanTable::BuildStrides() {
  for (size_t index = 0; index < strides_.size(); ++index) {
    size_t bits = 0;
    size_t advance = 0;
    while (bits < kIndexBits && advance <= kLongestLead) {
      // The bits past the index are unknown, so the code must end before them.
      const size_t rest = (index << bits) % entries_.size();
      if (rest >= ends_[kIndexBits - bits] << bits) break;
      const Entry entry = entries_[rest];
      if (entry.bits == 0) break;
      bits += entry.bits;
      advance += entry.advance;
    }
    strides_[index] = {static_cast<uint8_t>(bits), static_cast<uint8_t>(advance)};
  }
}

[[gnu::noinline]] HuffmanTable::Entry HuffmanTable::LongEntry(uint64_t window) const {
  for (int length = kIndexBits; length <= kLongestCode; ++length) {
    const auto code = static_cast<uint32_t>(window >> (64 - length));
    if (code >= ends_[length]) continue;
    return EntryOf(code, length, symbols_[code + places_[length]], (window << length) >> 63 != 0);
  }
  return {};
}

// The index is taken before the window is filled, so that neither waits for the other.
inline HuffmanTable::Entry HuffmanTable::Next(BitReader& bits) const {
  const Entry entry = entries_[IndexOf(bits.window())];
  bits.Fill();
  if (entry.bits == 0) [[unlikely]]
    return LongEntry(bits.window());
  return entry;
}

bool HuffmanTable::AddDc(BitReader& bits, int16_t& dc) const {
  const Entry entry = Next(bits);
  if (entry.bits == 0) return false;
  dc = static_cast<int16_t>(dc + entry.Value(bits.window()));
  bits.Drop(entry.bits);
  return true;
}

bool HuffmanTable::ReadAc(BitReader& bits, int16_t* block) const {
  for (size_t at = 0; at < kLastCoefficient;) {
    const Entry entry = Next(bits);
    if (entry.bits == 0) return false;
    at += entry.advance;
    block[kZigzag[at]] = entry.Value(bits.window());
    bits.Drop(entry.bits);
  }
  return true;
}

bool HuffmanTable::SkipAc(BitReader& bits) const {
  for (size_t at = 0; at < kLastCoefficient;) {
    const Stride stride = strides_[IndexOf(bits.window())];
    if (stride.bits != 0 && at < kLastCoefficient - kLongestLead) {
      bits.Fill();
      bits.Drop(stride.bits);
      at += stride.advance;
      continue;
    }
    const Entry entry = Next(bits);
    if (entry.bits == 0) return false;
    at += entry.advance;
    bits.Drop(entry.bits);
  }
  return true;
}

}  // namespace feedbench::pipeline
