#include "bench/scenario/sweep.h"

#include <algorithm>
#include <utility>

#include <absl/strings/str_replace.h>

#include "common/command_line.h"
#include "common/text.h"

namespace feedbench::bench {
namespace {

constexpr size_t kMostPoints = 256;

std::string KeyOf(std::string_view sweep) { return NormalKey(Trim(Split(sweep, '=').front())); }

// Bars separate them if there are any. Otherwise slashes do, but for the one in "MB/s".
std::vector<std::string> ValuesOf(std::string text) {
  // Results have a YAML list as [A,B], where a comma within parentheses is part of a value.
  if (text.starts_with('[') && text.ends_with(']')) {
    text = text.substr(1, text.size() - 2);
    for (int depth = 0; char& letter : text) {
      depth += (letter == '(') - (letter == ')');
      if (letter == ',' && depth == 0) letter = '|';
    }
  } else if (text.find('|') == std::string::npos)
    absl::StrReplaceAll({{"B/s", "B/s"}, {"b/s", "b/s"}, {"/", "|"}}, &text);
  std::vector<std::string> values;
  for (const std::string_view value : Split(text, '|')) values.emplace_back(Trim(value));
  return values;
}

}  // namespace

Fields Listable(Fields fields) {
  std::erase_if(fields, [](const Field* field) {
    const Setting& rules = RulesOf(*field);
    return !FindSetting(field->name(), AllOf<Scenario>()).ok() || field->is_repeated() ||
           rules.joined() || (rules.path() && field->name() != "model") ||
           field->cpp_type() == Field::CPPTYPE_MESSAGE || field->cpp_type() == Field::CPPTYPE_BOOL;
  });
  return fields;
}

Status ApplyWithLists(std::vector<Assignment> assignments, const Fields& lists,
                      Scenario& scenario) {
  std::vector<std::pair<std::string, std::vector<std::string>>> given;
  for (Assignment& assignment : assignments) {
    if (!FindSetting(assignment.key, lists).ok() || assignment.values.empty()) continue;
    const std::string joined = Join(assignment.values, ",");
    std::vector<std::string> values;
    for (const std::string_view value : Split(joined, ',')) {
      assignment.values = {values.emplace_back(Trim(value))};
      Scenario tried;
      RETURN_IF_ERROR(ApplySettings({&assignment, 1}, tried));
    }
    assignment.values = {values.front()};
    given.emplace_back(NormalKey(assignment.key), std::move(values));
  }
  RETURN_IF_ERROR(ApplySettings(assignments, scenario));

  // A result's scenario has both the list and its first value.
  const bool listed = std::ranges::count(assignments, "sweep", &Assignment::key) > 0;
  auto& sweep = *scenario.mutable_runs()->mutable_sweep();
  for (const auto& list : given) {
    if (listed && list.second.size() == 1) continue;
    const auto same = [&list](const std::string& other) { return KeyOf(other) == list.first; };
    sweep.erase(std::remove_if(sweep.begin(), sweep.end(), same), sweep.end());
    const bool slashes = Join(list.second, "").find('/') != std::string::npos;
    if (list.second.size() > 1)
      scenario.mutable_runs()->add_sweep(list.first + "=" + Join(list.second, slashes ? "|" : "/"));
  }
  return {};
}

StatusOr<std::vector<SweepPoint>> SweepPoints(const Scenario& scenario, Fields allowed) {
  for (const Field* field : Only<RunSettings>({"repeats", "sweep"})) std::erase(allowed, field);
  std::vector<SweepPoint> points = {{scenario}};
  for (const std::string& sweep : scenario.runs().sweep()) {
    const std::string key = KeyOf(sweep);
    if (sweep.find('=') == std::string::npos ||
        std::ranges::count(scenario.runs().sweep(), key, KeyOf) > 1)
      return UsageError("--sweep: '{}' is not KEY=A/B/..., for a key that is given once", sweep);
    RETURN_IF_ERROR(Annotate(FindSetting(key, allowed).status(), "--sweep"));
    for (const SweepPoint& base : std::exchange(points, {})) {
      for (const std::string& value : ValuesOf(sweep.substr(sweep.find('=') + 1))) {
        if (points.size() == kMostPoints)
          return UsageError("a sweep may have at most {} points", kMostPoints);
        SweepPoint& point = points.emplace_back(base);
        const Assignment assignment{key, {value}, "--sweep " + key};
        RETURN_IF_ERROR(ApplySettings({&assignment, 1}, point.scenario));
        if (value.empty())
          return UsageError(
              "--sweep {}: a value is empty\nWhere values have slashes, put | between them.", key);
        point.settings.push_back(fmt::format("{}={}", key, value));
      }
    }
  }
  return points;
}

std::vector<Assignment> AsAssignments(const std::vector<std::string>& settings) {
  std::vector<Assignment> assignments;
  for (const std::string& given : settings) {
    const std::string key = given.substr(0, given.find('='));
    assignments.push_back({key, {given.substr(key.size() + 1)}, key});
  }
  return assignments;
}

}  // namespace feedbench::bench
