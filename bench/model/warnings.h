#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "protos/result.pb.h"

namespace feedbench::bench {

// What shows that a warning applies, or nothing if it does not.
using Evidence = std::optional<std::string>;

struct WarningRule {
  std::string_view code;
  Evidence (*evidence)(const Run& run, const Result& result);
  std::string_view remedy;
};

// Reasons not to take any command's figures at face value, but for the rules with these codes.
std::vector<WarningRule> SharedRules(const std::vector<std::string_view>& except = {});

// Applies them to `runs`, which are the result's own, or by default to all of ours. The bottlenecks
// must have been named.
void AddWarnings(const std::vector<WarningRule>& rules, Result& result,
                 std::vector<const Run*> runs = {});

// In each repeat: 10 batches and half a second.
bool MeasuredLongEnough(const Run& run);

}  // namespace feedbench::bench
