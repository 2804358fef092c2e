#include "bench/sweep.h"

#include <algorithm>
#include <utility>

#include "common/text.h"

namespace feedbench {
namespace {

constexpr size_t kMostPoints = 256;

std::string KeyOf(std::string_view sweep) { return NormalKey(Trim(Split(sweep, '=').front())); }

}  // namespace

Status ApplySweeping(std::vector<Assignment> assignments, Scenario& scenario) {
  std::vector<std::pair<std::string, std::vector<std::string>>> lists;
  for (Assignment& assignment : assignments) {
    if (!IsSwept(assignment.key, scenario) || assignment.values.empty()) continue;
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
  // A result's scenario has both the list and its first value.
  const bool listed = std::ranges::count(assignments, "sweep", &Assignment::key) > 0;
  auto& sweep = *scenario.mutable_sweep();
  for (const auto& list : lists) {
    if (listed && list.second.size() == 1) continue;
    const auto same = [&list](const std::string& other) { return KeyOf(other) == list.first; };
    sweep.erase(std::remove_if(sweep.begin(), sweep.end(), same), sweep.end());
    if (list.second.size() > 1) scenario.add_sweep(list.first + "=" + Join(list.second, "/"));
  }
  return {};
}

StatusOr<std::vector<SweepPoint>> SweepPoints(const Scenario& scenario) {
  std::vector<SweepPoint> points = {{scenario}};
  for (const std::string& sweep : scenario.sweep()) {
    const std::string key = KeyOf(sweep);
    const std::vector<std::string_view> sides = Split(sweep, '=');
    if (sides.size() != 2 || !IsSwept(key, scenario) ||
        std::ranges::count(scenario.sweep(), key, KeyOf) > 1) {
      return UsageError(
          "--sweep: '{}' is not KEY=A/B/..., with slashes, for a key that is given once\n"
          "The keys are batch_size, batch_bytes, chunk_bytes, connections, prefetch and tls.",
          sweep);
    }
    for (const SweepPoint& base : std::exchange(points, {})) {
      for (const std::string_view value : Split(sides[1], '/')) {
        if (points.size() == kMostPoints) {
          return UsageError("a sweep may have at most {} points", kMostPoints);
        }
        SweepPoint& point = points.emplace_back(base);
        const Assignment assignment{key, {std::string(value)}, "--sweep " + key};
        RETURN_IF_ERROR(ApplySettings({&assignment, 1}, point.scenario));
        std::string text(value);
        std::erase(text, ' ');
        point.settings.push_back(fmt::format("{}={}", key, text));
      }
    }
  }
  return points;
}

}  // namespace feedbench
