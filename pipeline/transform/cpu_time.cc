// An operation that stands in for a costly one.

#include "common/clock.h"
#include "pipeline/transform/operations.h"

namespace feedbench::pipeline {
namespace {

constexpr double kMaxCpuSeconds = 10;

}  // namespace

Status AddCpuTime(const Parameters& given, Transform& transform) {
  ASSIGN_OR_RETURN(const double seconds, given.Seconds("time"));
  if (seconds > kMaxCpuSeconds) return UsageError("it may be at most {} s", kMaxCpuSeconds);
  transform.emulated = true;
  transform.operations.emplace_back([time = FromSeconds(seconds)](LazyImage&, Random&) {
    for (const Duration end = ThreadCpuTime() + time; ThreadCpuTime() < end;) continue;
    return Status();
  });
  return {};
}

}  // namespace feedbench::pipeline
