#pragma once

#include <string>
#include <string_view>

#include "protos/result.pb.h"

namespace feedbench {

// The conclusion in a few sentences: what limits each run, how the runs compare, and what that
// covers. The bottlenecks must have been named.
std::string Verdict(const Result& result);

// Whether it is more than one word such as `train`, and so needs brackets in a sentence.
inline bool IsTransformList(std::string_view transform) {
  return transform.find_first_of("(,") != std::string_view::npos;
}

}  // namespace feedbench
