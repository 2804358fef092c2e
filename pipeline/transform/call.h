// The syntax of a transform list: `resize(256), flip, normalize(mean=[0.5,0.5,0.5], std=0.25)`.

#pragma once

#include <map>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "common/status.h"
#include "pipeline/transform/crops.h"

namespace feedbench::pipeline {

struct Call {
  // In lower case, with underscores.
  std::string name;
  // Each with its key, or with none.
  std::vector<std::pair<std::string, std::string>> arguments;
};

// `NAME=VALUE` and `NAME: VALUE` mean `NAME(VALUE)`.
StatusOr<std::vector<Call>> ParseCalls(std::string_view text);

// The one way in which they are written back.
std::string FormatCalls(std::span<const Call> calls);

// A call's arguments by their parameters' names.
class Parameters {
 public:
  static StatusOr<Parameters> Bind(const Call& call, const std::vector<std::string>& names);

  bool Has(const std::string& name) const { return values_.contains(name); }

  // One number or a list of `count`, within `bounds`. If it was not given, `otherwise`, and a
  // failure if that is empty.
  StatusOr<std::vector<double>> Numbers(const std::string& name, size_t count, Interval bounds,
                                        std::vector<double> otherwise = {}) const;

  // The same, for whole numbers.
  StatusOr<std::vector<int>> Integers(const std::string& name, size_t count, Interval bounds,
                                      std::vector<double> otherwise = {}) const;

  StatusOr<double> Seconds(const std::string& name) const;

  // Those that were given as numbers.
  std::map<std::string, std::vector<double>> AllNumbers() const;

 private:
  std::map<std::string, std::string> values_;
};

}  // namespace feedbench::pipeline
