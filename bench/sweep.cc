#include "bench/sweep.h"

#include <algorithm>
#include <utility>

#include "common/text.h"

namespace feedbench {
namespace {

constexpr size_t kMostPoints = 256;

std::string KeyOf(std::string_view sweep) { return NormalKey(Trim(Split(sweep, '=').front())); }

// A list of strings is cut at every comma, even one within a sweep's values.
void Rejoin(std::string_view command, Scenario& scenario) {
  std::vector<std::string> sweeps;
  for (const std::string& part : scenario.sweep()) {
    const bool begins =
        part.find('=') != std::string::npos && IsSettingOf(command, KeyOf(part), scenario);
    if (begins || sweeps.empty()) {
      sweeps.push_back(part);
    } else {
      sweeps.back() += "," + part;
    }
  }
  scenario.mutable_sweep()->Assign(sweeps.begin(), sweeps.end());
}

// Bars separate them if there are any. Otherwise slashes do, but for the one in "MB/s", or in a
// YAML list the commas outside parentheses.
std::vector<std::string> ValuesOf(std::string_view text) {
  const bool listed = text.starts_with('[') && text.ends_with(']');
  if (listed) text = text.substr(1, text.size() - 2);
  const char separator = listed ? ',' : text.find('|') != std::string_view::npos ? '|' : '/';
  std::vector<std::string> values(1);
  for (size_t i = 0, depth = 0; i < text.size(); ++i) {
    depth += (text[i] == '(') - (text[i] == ')' && depth > 0);
    const bool in_unit = separator == '/' && i > 0 && Lowercase(text.substr(i - 1, 3)) == "b/s";
    if (text[i] == separator && depth == 0 && !in_unit) {
      values.emplace_back();
    } else if (text[i] != ' ' || separator != '/') {
      values.back() += text[i];
    }
  }
  for (std::string& value : values) value = std::string(Trim(value));
  return values;
}

}  // namespace

Status ApplySweeping(std::string_view command, std::vector<Assignment> assignments,
                     Scenario& scenario) {
  std::vector<std::pair<std::string, std::vector<std::string>>> lists;
  for (Assignment& assignment : assignments) {
    if (!TakesList(command, assignment.key, scenario) || assignment.values.empty()) continue;
    const std::string joined = Join(assignment.values, ",");
    std::vector<std::string> values;
    for (const std::string_view value : Split(joined, ',')) {
      assignment.values = {values.emplace_back(Trim(value))};
      Scenario tried;
      RETURN_IF_ERROR(ApplySettings({&assignment, 1}, tried));
    }
    assignment.values = {values.front()};
    lists.emplace_back(NormalKey(assignment.key), std::move(values));
  }
  RETURN_IF_ERROR(ApplySettings(assignments, scenario));
  if (command != "net") Rejoin(command, scenario);
  // A result's scenario has both the list and its first value.
  const bool listed = std::ranges::count(assignments, "sweep", &Assignment::key) > 0;
  auto& sweep = *scenario.mutable_sweep();
  for (const auto& list : lists) {
    if (listed && list.second.size() == 1) continue;
    const auto same = [&list](const std::string& other) { return KeyOf(other) == list.first; };
    sweep.erase(std::remove_if(sweep.begin(), sweep.end(), same), sweep.end());
    const bool slashes = Join(list.second, "").find('/') != std::string::npos;
    if (list.second.size() > 1)
      scenario.add_sweep(list.first + "=" + Join(list.second, slashes ? "|" : "/"));
  }
  return {};
}

StatusOr<std::vector<SweepPoint>> SweepPoints(std::string_view command, const Scenario& scenario) {
  std::vector<SweepPoint> points = {{scenario}};
  for (const std::string& sweep : scenario.sweep()) {
    const std::string key = KeyOf(sweep);
    const bool of_net = command == "net";
    const bool fits =
        of_net ? TakesList(command, key, scenario) && std::ranges::count(sweep, '=') == 1
               : sweep.find('=') != std::string::npos && key != "repeats" && key != "sweep";
    if (!fits || std::ranges::count(scenario.sweep(), key, KeyOf) > 1) {
      return UsageError(
          "--sweep: '{}' is not KEY=A/B/..., with slashes, for a key that is given once\n{}", sweep,
          of_net
              ? "The keys are batch_size, batch_bytes, chunk_bytes, connections, prefetch and tls."
              : "Any setting of `run` is a key, but for repeats.");
    }
    for (const SweepPoint& base : std::exchange(points, {})) {
      for (const std::string& value :
           ValuesOf(Trim(std::string_view(sweep).substr(sweep.find('=') + 1)))) {
        if (points.size() == kMostPoints)
          return UsageError("a sweep may have at most {} points", kMostPoints);
        SweepPoint& point = points.emplace_back(base);
        const Assignment assignment{key, {value}, "--sweep " + key};
        RETURN_IF_ERROR(ApplySettings({&assignment, 1}, point.scenario));
        if (value.empty() || !IsSettingOf(command, key, scenario)) {
          return UsageError("--sweep {}: {}", key,
                            value.empty()
                                ? "a value is empty\nWhere values have slashes, put | between them."
                                : "that is no setting of `run`");
        }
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

}  // namespace feedbench
