// Where libtorch's exceptions become failures.

#pragma once

#include <algorithm>
#include <exception>
#include <string_view>
#include <type_traits>

#include "common/status.h"
#include "common/text.h"

namespace feedbench::trainer_client {

// libtorch's messages go on with a stack trace, and TorchScript's begin with one.
inline std::string_view Gist(const std::exception& error) {
  const std::vector<std::string_view> lines = Split(Trim(error.what()), '\n');
  if (!lines.front().ends_with("TorchScript interpreter.")) return lines.front();
  const auto cause = std::ranges::find_if(
      lines, [](std::string_view line) { return Split(line, ':').front().ends_with("Error"); });
  return cause != lines.end() ? *cause : lines.back();
}

// What `call` returns, or its exception after the caller's `fact`.
template <typename Call, typename Value = std::invoke_result_t<Call>>
std::conditional_t<std::is_void_v<Value>, Status, StatusOr<Value>> Guarded(StatusCode code,
                                                                           std::string_view fact,
                                                                           const Call& call) {
  try {
    if constexpr (std::is_void_v<Value>) {
      call();
      return Status();
    } else {
      return call();
    }
  } catch (const std::exception& error) {
    return Error(code, "{}: {}", fact, Gist(error));
  }
}

// For calls on a RankGroup.
template <typename Call>
auto WithRanks(const Call& call) {
  return Guarded(kRankLost, "lost contact with the other ranks", call);
}

}  // namespace feedbench::trainer_client
