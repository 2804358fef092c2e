#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace feedbench {

std::string Lowercase(std::string_view text);
std::string Uppercase(std::string_view text);
std::string_view Trim(std::string_view text);

// Keeps empty parts, so the result is never empty.
std::vector<std::string_view> Split(std::string_view text, char separator);

std::string Join(std::span<const std::string> parts, std::string_view separator);

// "a", "a or b", "a, b or c", with `conjunction` for "or".
std::string JoinWords(std::span<const std::string> words, std::string_view conjunction);

// Makes a name from users' data safe for a terminal or a proto string: control characters and
// bytes that are not UTF-8 become \xNN.
std::string Printable(std::string_view name);

// The candidate that `word` is most likely a misspelling of, if any is close.
std::optional<std::string> Nearest(std::string_view word, std::span<const std::string> candidates);

// The value of an environment variable. An empty one counts as unset.
std::optional<std::string> Environment(const char* name);

}  // namespace feedbench
