#pragma once

#include <cstdint>
#include <deque>
#include <string>
#include <string_view>

namespace feedbench {

// Millions of short strings, at 8 bytes each besides their own. A string never moves.
class StringTable {
 public:
  static constexpr size_t kMaxLength = 0xffff;

  // `text` is cut to kMaxLength.
  void Add(std::string_view text) {
    text = text.substr(0, kMaxLength);
    if (pages_.empty() || pages_.back().size() + text.size() > kMaxLength) {
      pages_.emplace_back().reserve(kMaxLength);
    }
    entries_.push_back({static_cast<uint32_t>(pages_.size() - 1),
                        static_cast<uint16_t>(pages_.back().size()),
                        static_cast<uint16_t>(text.size())});
    pages_.back() += text;
  }

  std::string_view operator[](size_t index) const {
    const Entry& entry = entries_[index];
    return {pages_[entry.page].data() + entry.offset, entry.length};
  }

  size_t size() const { return entries_.size(); }
  bool empty() const { return entries_.empty(); }

 private:
  struct Entry {
    uint32_t page;
    uint16_t offset;
    uint16_t length;
  };

  std::deque<std::string> pages_;
  std::deque<Entry> entries_;
};

}  // namespace feedbench
