#pragma once

#include <cstdint>
#include <deque>
#include <optional>
#include <ranges>
#include <string_view>

#include "common/string_table.h"

namespace feedbench::pipeline {

// A view of what a listing, or a store that is being listed, holds.
struct Object {
  // Relative to the store's root, with `/` between parts.
  std::string_view key;
  uint64_t size = 0;
  // Changes with the contents. Empty if that is not known.
  std::string_view version;
};

// Objects in the order of their keys' bytes, compactly.
class Listing {
 public:
  void Add(const Object& object) {
    strings_.Add(object.key);
    strings_.Add(object.version);
    sizes_.push_back(object.size);
  }

  Object operator[](size_t id) const {
    return {strings_[2 * id], sizes_[id], strings_[2 * id + 1]};
  }
  uint32_t size() const { return static_cast<uint32_t>(sizes_.size()); }
  bool empty() const { return sizes_.empty(); }
  auto ids() const { return std::views::iota(uint32_t{0}, size()); }

  std::optional<uint32_t> Find(std::string_view key) const {
    uint32_t low = 0;
    for (uint32_t high = size(); low < high;) {
      const uint32_t middle = low + (high - low) / 2;
      if ((*this)[middle].key < key) {
        low = middle + 1;
      } else {
        high = middle;
      }
    }
    return low < size() && (*this)[low].key == key ? std::optional(low) : std::nullopt;
  }

 private:
  StringTable strings_;
  std::deque<uint64_t> sizes_;
};

}  // namespace feedbench::pipeline
