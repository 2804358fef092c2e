// An operation that stands in for a costly one without taking a core, so that a small machine can
// play a large one.

#include <thread>

#include "common/clock.h"
#include "pipeline/transform/operations.h"

namespace feedbench::pipeline {
namespace {

constexpr double kMaxWaitSeconds = 10;

}  // namespace

Status AddWait(const Parameters& given, Transform& transform) {
  ASSIGN_OR_RETURN(const double seconds, given.Seconds("time"));
  if (seconds > kMaxWaitSeconds) return UsageError("it may be at most {} s", kMaxWaitSeconds);
  transform.emulated = true;
  transform.operations.emplace_back([time = FromSeconds(seconds)](LazyImage&, Random&) {
    std::this_thread::sleep_for(time);
    return Status();
  });
  return {};
}

}  // namespace feedbench::pipeline
