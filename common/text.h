#pragma once

#include <charconv>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include <fmt/format.h>

#include "common/status.h"

namespace feedbench {

std::string Lowercase(std::string_view text);
std::string Uppercase(std::string_view text);
std::string Capitalized(std::string text);
std::string_view Trim(std::string_view text);
std::string_view WithoutByteOrderMark(std::string_view text);

// Decimal digits and nothing else, but for a minus sign if the type has one.
template <typename Integer>
std::optional<Integer> ParseInteger(std::string_view text) {
  Integer value = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  if (error != std::errc() || end != text.data() + text.size()) return std::nullopt;
  return value;
}

// Keeps empty parts, so the result is never empty.
std::vector<std::string_view> Split(std::string_view text, char separator);

// Without its newline. Of a failure's message, that leaves out the remedy.
std::string_view FirstLine(std::string_view text);

// Of any range of texts.
template <typename Texts>
std::string Join(const Texts& texts, std::string_view separator) {
  return fmt::to_string(fmt::join(texts, separator));
}

// "a", "a or b", "a, b or c", with `conjunction` for "or".
template <typename Texts>
std::string JoinWords(const Texts& words, std::string_view conjunction) {
  if (words.size() < 2) return Join(words, "");
  const auto last = std::prev(words.end());
  return fmt::format("{} {} {}", fmt::join(words.begin(), last, ", "), conjunction, *last);
}

// Makes a name from users' data safe for a terminal or a proto string: control characters and
// bytes that are not UTF-8 become \xNN.
std::string Printable(std::string_view name);
void AppendPrintable(std::string_view name, std::string& text);

// The candidate that `word` is most likely a misspelling of, if any is close.
std::optional<std::string> Nearest(std::string_view word, std::span<const std::string> candidates);

// Refuses `word`, and offers the nearest of `valid`, or the first few of them.
Status Unknown(std::string_view what, std::string_view word, std::span<const std::string> valid);

// A name as it is compared: in lower case, with underscores for dashes and spaces.
std::string NormalKey(std::string_view key);

// The value of an environment variable. An empty one counts as unset.
std::optional<std::string> Environment(const char* name);

}  // namespace feedbench
