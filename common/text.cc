#include "common/text.h"

#include <algorithm>
#include <cstdint>
#include <cstdlib>
#include <numeric>

#include <absl/strings/ascii.h>
#include <absl/strings/str_replace.h>
#include <absl/strings/str_split.h>
#include <fmt/core.h>

namespace feedbench {
namespace {

// The length of the printable UTF-8 character that `text` starts with, or 0.
size_t PrintableLength(std::string_view text) {
  const auto lead = static_cast<uint8_t>(text[0]);
  if (lead < 0x80) return lead >= 0x20 && lead != 0x7f ? 1 : 0;
  const size_t length = lead >= 0xf0 ? 4 : lead >= 0xe0 ? 3 : 2;
  if (lead < 0xc0 || lead > 0xf4 || text.size() < length) return 0;
  uint32_t code = lead & (0x7fU >> length);
  for (const char next : text.substr(1, length - 1)) {
    if ((next & 0xc0) != 0x80) return 0;
    code = code << 6 | (next & 0x3f);
  }
  // 0x80 to 0x9f are control characters too; the other minimums rule out overlong forms.
  const uint32_t least = length == 2 ? 0xa0 : length == 3 ? 0x800 : 0x10000;
  const bool surrogate = code >= 0xd800 && code <= 0xdfff;
  return code >= least && code <= 0x10ffff && !surrogate ? length : 0;
}

size_t EditDistance(std::string_view a, std::string_view b) {
  std::vector<size_t> row(b.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char letter : a) {
    size_t diagonal = row[0]++;
    for (size_t j = 1; j <= b.size(); ++j) {
      const size_t replaced = diagonal + (letter == b[j - 1] ? 0 : 1);
      diagonal = row[j];
      row[j] = std::min({replaced, row[j] + 1, row[j - 1] + 1});
    }
  }
  return row.back();
}

// Debian's Abseil has a string_view of its own. One without data would split into no parts.
absl::string_view ForAbseil(std::string_view text) {
  return {text.empty() ? "" : text.data(), text.size()};
}
std::string_view FromAbseil(absl::string_view text) { return {text.data(), text.size()}; }

}  // namespace

std::string Lowercase(std::string_view text) { return absl::AsciiStrToLower(ForAbseil(text)); }

std::string Uppercase(std::string_view text) { return absl::AsciiStrToUpper(ForAbseil(text)); }

std::string Capitalized(std::string text) {
  return text.replace(0, 1, Uppercase(text.substr(0, 1)));
}

std::string_view Trim(std::string_view text) {
  return FromAbseil(absl::StripAsciiWhitespace(ForAbseil(text)));
}

std::vector<std::string_view> Split(std::string_view text, char separator) {
  std::vector<std::string_view> parts;
  for (const absl::string_view part : absl::StrSplit(ForAbseil(text), separator))
    parts.push_back(FromAbseil(part));
  return parts;
}

std::string_view FirstLine(std::string_view text) { return text.substr(0, text.find('\n')); }

std::string Printable(std::string_view name) {
  std::string text;
  text.reserve(name.size());
  AppendPrintable(name, text);
  return text;
}

void AppendPrintable(std::string_view name, std::string& text) {
  while (!name.empty()) {
    const size_t length = PrintableLength(name);
    if (length > 0) {
      text += name.substr(0, length);
    } else {
      text += fmt::format("\\x{:02x}", static_cast<uint8_t>(name[0]));
    }
    name.remove_prefix(std::max<size_t>(length, 1));
  }
}

std::optional<std::string> Nearest(std::string_view word, std::span<const std::string> candidates) {
  std::optional<std::string> nearest;
  size_t least = 2 + word.size() / 3;
  for (const std::string& candidate : candidates) {
    const bool abbreviated = word.size() >= 3 && candidate.starts_with(word);
    const size_t distance = abbreviated ? 1 : EditDistance(word, candidate);
    if (distance < least) {
      least = distance;
      nearest = candidate;
    }
  }
  return nearest;
}

Status Unknown(std::string_view what, std::string_view word, std::span<const std::string> valid) {
  constexpr size_t kMostListed = 32;
  const std::optional<std::string> nearest = Nearest(NormalKey(word), valid);
  std::vector<std::string> listed(valid.begin(), valid.end());
  if (listed.size() > kMostListed) {
    listed.resize(kMostListed);
    listed.push_back(fmt::format("one of {} more", valid.size() - kMostListed));
  }
  return UsageError("unknown {} '{}'; {}", what, Printable(word),
                    Printable(nearest ? fmt::format("did you mean '{}'?", *nearest)
                                      : fmt::format("expected {}", JoinWords(listed, "or"))));
}

std::string NormalKey(std::string_view key) {
  return absl::StrReplaceAll(Lowercase(Trim(key)), {{"-", "_"}, {" ", "_"}});
}

std::string_view WithoutByteOrderMark(std::string_view text) {
  constexpr std::string_view kMark = "\xef\xbb\xbf";
  return text.substr(text.starts_with(kMark) ? kMark.size() : 0);
}

std::optional<std::string> Environment(const char* name) {
  const char* value = std::getenv(name);
  if (value == nullptr || *value == '\0') return std::nullopt;
  return value;
}

}  // namespace feedbench
