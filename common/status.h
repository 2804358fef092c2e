// Failures are returned as absl::Status. kInvalidArgument is kept for bad usage and bad scenarios,
// which end a program with status 2. A message's second line, if any, is a remedy.

#pragma once

#include <string>
#include <string_view>
#include <system_error>
#include <utility>

#include <absl/status/status.h>
#include <absl/status/statusor.h>
#include <absl/strings/cord.h>
#include <fmt/core.h>

namespace feedbench {

using absl::Status;
using absl::StatusCode;
using absl::StatusOr;

// What a rank sees when another has failed. The other's failure is the one to report.
inline constexpr StatusCode kRankLost = StatusCode::kUnknown;

template <typename... Args>
Status Error(StatusCode code, fmt::format_string<Args...> format, Args&&... args) {
  return {code, fmt::format(format, std::forward<Args>(args)...)};
}

template <typename... Args>
Status UsageError(fmt::format_string<Args...> format, Args&&... args) {
  return Error(StatusCode::kInvalidArgument, format, std::forward<Args>(args)...);
}

inline std::string_view Message(const Status& status) {
  return {status.message().data(), status.message().size()};
}

// Puts the caller's fact before the message of a failure.
inline Status Annotate(const Status& status, std::string_view fact) {
  return status.ok() ? status : Error(status.code(), "{}: {}", fact, Message(status));
}

// The failure of a system call that left `number` in errno.
inline Status SystemError(int number, std::string_view doing) {
  return Error(number == ENOENT ? StatusCode::kNotFound : StatusCode::kUnavailable, "{}: {}", doing,
               std::generic_category().message(number));
}

// A command that did its work can still have missed a threshold, or have been unable to tell.
enum class Shortfall { kMissed = 3, kInconclusive = 4 };
inline constexpr const char* kExitStatusPayload = "feedbench/exit-status";

// Ends the program with that status. Annotate would lose it.
inline Status FallShort(Shortfall shortfall, const std::string& message) {
  Status status(StatusCode::kFailedPrecondition, message);
  status.SetPayload(kExitStatusPayload, absl::Cord(std::to_string(static_cast<int>(shortfall))));
  return status;
}

// Calls `start`, which creates threads. A limit on processes makes that throw.
template <typename Start>
auto StartingThreads(Start start) -> decltype(start()) {
  try {
    return start();
  } catch (const std::system_error& error) {
    return Error(StatusCode::kResourceExhausted,
                 "cannot start another thread: {}\nLower --workers or --reads-in-flight.",
                 error.what());
  }
}

}  // namespace feedbench

#define RETURN_IF_ERROR(expression)                               \
  do {                                                            \
    if (::absl::Status failure_ = (expression); !failure_.ok()) { \
      return failure_;                                            \
    }                                                             \
  } while (false)

#define ASSIGN_OR_RETURN(target, expression) \
  FEEDBENCH_ASSIGN_OR_RETURN(FEEDBENCH_JOIN(outcome_, __LINE__), target, expression)
#define FEEDBENCH_ASSIGN_OR_RETURN(outcome, target, expression) \
  auto outcome = (expression);                                  \
  if (!outcome.ok()) return std::move(outcome).status();        \
  target = *std::move(outcome)
#define FEEDBENCH_JOIN(a, b) FEEDBENCH_JOIN_EXPANDED(a, b)
#define FEEDBENCH_JOIN_EXPANDED(a, b) a##b
