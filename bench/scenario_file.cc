#include "bench/scenario_file.h"

#include <filesystem>
#include <map>

#include <yaml-cpp/yaml.h>

#include "common/file.h"
#include "common/text.h"

namespace feedbench {
namespace {

constexpr size_t kMaxScenarioBytes = 1 << 20;
constexpr size_t kMaxItems = 1024;
constexpr size_t kMaxItemBytes = 4096;
constexpr int kMaxDepth = 3;

std::map<std::string, std::string> Shipped() {
  return {
#include "bench/shipped_scenarios.inc"
  };
}

// Undoes what editors and web pages do to text: no-break spaces, and carriage returns alone.
std::string Tidied(std::string yaml) {
  for (const auto& [odd, plain] :
       {std::pair<std::string_view, char>("\xc2\xa0", ' '), {"\r\n", '\n'}, {"\r", '\n'}}) {
    for (size_t at = 0; (at = yaml.find(odd, at)) != std::string::npos;) {
      yaml.replace(at, odd.size(), 1, plain);
    }
  }
  return yaml;
}

// Writes nested values on one line, as an option would have them. Aliases can multiply a small
// file, so the depth and the count of values are bounded.
class Flattener {
 public:
  // A scalar, a list, or a map as `key=value`. In a list, `name: arguments` becomes a call.
  StatusOr<std::vector<std::string>> Values(const YAML::Node& node) {
    if (node.IsScalar()) return std::vector{node.Scalar()};
    if (node.IsNull()) return UsageError("has no value");
    return Items(node, 0);
  }

 private:
  StatusOr<std::vector<std::string>> Items(const YAML::Node& node, int depth) {
    if (depth > kMaxDepth) return UsageError("is nested too deeply");
    std::vector<std::string> items;
    for (const auto& item : node) {
      if (++count_ > kMaxItems) return UsageError("has more than {} items", kMaxItems);
      ASSIGN_OR_RETURN(items.emplace_back(),
                       node.IsMap() ? Entry(item.first, item.second, depth) : Text(item, depth));
    }
    return items;
  }

  StatusOr<std::string> Entry(const YAML::Node& key, const YAML::Node& value, int depth) {
    if (!key.IsScalar()) return UsageError("each of its keys must be one word");
    if (value.IsNull()) return key.Scalar();
    ASSIGN_OR_RETURN(const std::string text, Text(value, depth));
    const bool call = depth == 1 || value.IsMap();
    return call ? fmt::format("{}({})", key.Scalar(), text)
                : fmt::format("{}={}", key.Scalar(), text);
  }

  StatusOr<std::string> Text(const YAML::Node& node, int depth) {
    if (node.IsNull()) return UsageError("one of its items has no value");
    if (node.Scalar().size() > kMaxItemBytes) return UsageError("one of its items is too long");
    if (node.IsScalar()) return node.Scalar();
    ASSIGN_OR_RETURN(const std::vector<std::string> items, Items(node, depth + 1));
    return node.IsMap() ? Join(items, ",") : fmt::format("[{}]", Join(items, ","));
  }

  size_t count_ = 0;
};

StatusOr<std::vector<Assignment>> Assignments(const YAML::Node& whole, std::string_view name) {
  // A result runs again as it is.
  const bool result = whole.IsMap() && whole["format_version"] && whole["scenario"];
  if (result && whole["command"] && whole["command"].Scalar() == "measure") {
    return UsageError(
        "{0} is a result of feedbench.measure, and no scenario: it timed a loader in your own "
        "program, and this command would use feedbench's loader instead\nTo time yours again, run "
        "that program. To plan for it, pass --baseline {0} to `feedbench plan`.",
        name);
  }
  const YAML::Node document = result ? whole["scenario"] : whole;
  if (!document.IsMap()) {
    return UsageError("{}:{}: expected lines of the form `key: value`", name,
                      document.Mark().line + 1);
  }

  if (document.size() > kMaxItems) return UsageError("{} has more than {} keys", name, kMaxItems);
  std::vector<Assignment> assignments;
  for (const auto& entry : document) {
    const std::string& key = entry.first.Scalar();
    const std::string origin =
        fmt::format("{}:{}: {}", name, entry.first.Mark().line + 1, Printable(key));
    StatusOr<std::vector<std::string>> values = Flattener().Values(entry.second);
    if (!values.ok()) return Annotate(values.status(), origin);
    assignments.push_back({key, *std::move(values), origin});
  }
  return assignments;
}

}  // namespace

StatusOr<std::vector<Assignment>> LoadScenarioFile(const std::string& path_or_name) {
  const std::string path = ExpandHome(path_or_name);
  const std::map<std::string, std::string> shipped = Shipped();
  std::error_code error;
  if (shipped.contains(path) && !std::filesystem::is_regular_file(path, error)) {
    return ParseScenarioText(shipped.at(path), path);
  }
  const StatusOr<std::string> text = ReadFile(path, kMaxScenarioBytes);
  // UTF-16 has nulls too, but never three in a row.
  const bool binary = text.ok() && text->find(std::string(3, '\0')) != std::string::npos;
  if (text.ok() && !binary) return ParseScenarioText(*text, Printable(path));
  return UsageError(
      "{}\nA scenario is a YAML file, or {}. Data goes after --data, with any pattern in quotes.",
      binary ? Printable(path) + " is not text" : std::string(Message(text.status())),
      JoinWords(ShippedScenarios(), "or"));
}

StatusOr<std::vector<Assignment>> ParseScenarioText(const std::string& yaml,
                                                    std::string_view name) {
  try {
    std::vector<YAML::Node> documents;
    for (const YAML::Node& document : YAML::LoadAll(Tidied(yaml))) {
      if (!document.IsNull()) documents.push_back(document);
    }
    if (documents.size() == 1) return Assignments(documents.front(), name);
    return UsageError("{} holds {}", name,
                      documents.empty() ? "no settings" : "more than one YAML document");
  } catch (const YAML::Exception& error) {
    const bool tabs = yaml.find("\n\t") != std::string::npos;
    return UsageError("{}:{}: not valid YAML: {}{}", name, error.mark.line + 1, error.msg,
                      tabs ? "\nIndent with spaces, not tabs." : "");
  }
}

std::vector<std::string> ShippedScenarios() {
  std::vector<std::string> names;
  for (const auto& [name, text] : Shipped()) names.push_back(name);
  return names;
}

}  // namespace feedbench
