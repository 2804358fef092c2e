#include "pipeline/transform/call.h"

#include <algorithm>
#include <cmath>

#include "common/text.h"
#include "common/units.h"

namespace feedbench::pipeline {
namespace {

constexpr size_t kMaxTextBytes = 4096;

// At the commas that are outside all brackets.
StatusOr<std::vector<std::string_view>> SplitItems(std::string_view text) {
  std::vector<std::string_view> items;
  int depth = 0;
  size_t start = 0;
  for (size_t i = 0; i <= text.size() && depth >= 0; ++i) {
    const char next = i < text.size() ? text[i] : ',';
    depth += next == '(' || next == '[' ? 1 : next == ')' || next == ']' ? -1 : 0;
    if (next != ',' || depth > 0) continue;
    if (const std::string_view item = Trim(text.substr(start, i - start)); !item.empty())
      items.push_back(item);
    start = i + 1;
  }
  if (depth != 0) return UsageError("the brackets of '{}' do not match", Printable(text));
  return items;
}

std::string_view Unbracketed(std::string_view text) {
  const bool bracketed = (text.starts_with('[') && text.ends_with(']')) ||
                         (text.starts_with('(') && text.ends_with(')'));
  return bracketed ? text.substr(1, text.size() - 2) : text;
}

std::string WithoutBlanks(std::string_view text) {
  std::string tight(text);
  std::erase(tight, ' ');
  return tight;
}

StatusOr<Call> ParseCall(std::string_view item) {
  const size_t end = std::min(item.find_first_of("(=:"), item.size());
  Call call{NormalKey(item.substr(0, end))};
  if (end == item.size()) return call;
  if (item[end] == '(' && !item.ends_with(')'))
    return UsageError("a comma is missing in '{}'", Printable(item));
  ASSIGN_OR_RETURN(
      const std::vector<std::string_view> arguments,
      SplitItems(item[end] == '(' ? Unbracketed(item.substr(end)) : item.substr(end + 1)));
  for (const std::string_view argument : arguments) {
    // Without a key this is 0.
    const size_t value = argument.find('=') + 1;
    call.arguments.emplace_back(NormalKey(argument.substr(0, std::max<size_t>(value, 1) - 1)),
                                WithoutBlanks(argument.substr(value)));
  }
  return call;
}

StatusOr<double> ParseSigned(std::string_view text) {
  const bool negative = text.starts_with('-');
  const StatusOr<double> magnitude = ParseNumber(text.substr(negative ? 1 : 0));
  if (!magnitude.ok()) return UsageError("'{}' is not a number", Printable(text));
  return negative ? -*magnitude : *magnitude;
}

}  // namespace

StatusOr<std::vector<Call>> ParseCalls(std::string_view text) {
  if (text.size() > kMaxTextBytes) return UsageError("it is over {} bytes long", kMaxTextBytes);
  ASSIGN_OR_RETURN(const std::vector<std::string_view> items, SplitItems(Unbracketed(Trim(text))));
  std::vector<Call> calls;
  for (const std::string_view item : items) {
    ASSIGN_OR_RETURN(calls.emplace_back(), ParseCall(item));
  }
  return calls;
}

std::string FormatCalls(std::span<const Call> calls) {
  std::vector<std::string> items;
  for (const Call& call : calls) {
    std::vector<std::string> arguments;
    for (const auto& [key, value] : call.arguments)
      arguments.push_back(fmt::format("{}{}{}", key, key.empty() ? "" : "=", value));
    items.push_back(arguments.empty() ? call.name
                                      : fmt::format("{}({})", call.name, Join(arguments, ",")));
  }
  return Join(items, ", ");
}

StatusOr<Parameters> Parameters::Bind(const Call& call, const std::vector<std::string>& names) {
  if (call.arguments.size() > names.size()) {
    return UsageError("it takes {}{}", names.empty() ? "no values" : JoinWords(names, "and"),
                      names.empty() ? "" : ", and no more; a list goes in [brackets]");
  }
  Parameters parameters;
  for (const auto& [key, value] : call.arguments) {
    const std::string& name = key.empty() ? names[parameters.values_.size()] : key;
    if (std::ranges::count(names, name) == 0) return Unknown("key", name, names);
    if (!parameters.values_.emplace(name, value).second)
      return UsageError("{} is given twice", name);
  }
  return parameters;
}

StatusOr<std::vector<double>> Parameters::Numbers(const std::string& name, size_t count,
                                                  Interval bounds,
                                                  std::vector<double> otherwise) const {
  if (!Has(name) && otherwise.empty()) return UsageError("it needs its {}", name);
  if (!Has(name)) return otherwise;
  std::vector<double> numbers;
  for (const std::string_view item : Split(Unbracketed(values_.at(name)), ',')) {
    ASSIGN_OR_RETURN(numbers.emplace_back(), ParseSigned(item));
    if (numbers.back() < bounds.low || numbers.back() > bounds.high) {
      return UsageError("{}: {} is outside the range from {} to {}", name, Printable(item),
                        bounds.low, bounds.high);
    }
  }
  if (numbers.size() == 1 || numbers.size() == count) return numbers;
  return UsageError("{} takes one number{}", name,
                    count > 1 ? fmt::format(", or a list of {}", count) : "");
}

StatusOr<std::vector<int>> Parameters::Integers(const std::string& name, size_t count,
                                                Interval bounds,
                                                std::vector<double> otherwise) const {
  ASSIGN_OR_RETURN(const std::vector<double> numbers,
                   Numbers(name, count, bounds, std::move(otherwise)));
  for (const double number : numbers) {
    if (number != std::floor(number))
      return UsageError("{}: {} is not a whole number", name, number);
  }
  return std::vector<int>(numbers.begin(), numbers.end());
}

std::map<std::string, std::vector<double>> Parameters::AllNumbers() const {
  std::map<std::string, std::vector<double>> all;
  for (const auto& [name, text] : values_) {
    const size_t count = std::ranges::count(text, ',') + 1;
    if (auto numbers = Numbers(name, count, {-HUGE_VAL, HUGE_VAL}); numbers.ok())
      all[name] = *std::move(numbers);
  }
  return all;
}

StatusOr<double> Parameters::Seconds(const std::string& name) const {
  if (!Has(name)) return UsageError("it needs its {}", name);
  return ParseSeconds(values_.at(name));
}

}  // namespace feedbench::pipeline
