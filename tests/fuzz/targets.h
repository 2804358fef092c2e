// What each parser must survive. libFuzzer and the seeded property test both drive these.

#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace feedbench::pipeline {

struct FuzzTarget {
  std::string_view name;
  // Returns whether the input was accepted. Throws if what it gave breaks a promise.
  bool (*run)(std::string_view input);
  // Inputs that it accepts.
  std::vector<std::string> (*seeds)();
};

std::span<const FuzzTarget> FuzzTargets();

}  // namespace feedbench::pipeline
