// A Status as it goes from one process to another.

#pragma once

#include <string>

#include "common/status.h"
#include "protos/job.pb.h"

namespace feedbench {

inline Failure AsFailure(const Status& status) {
  Failure failure;
  failure.set_code(status.raw_code());
  failure.set_message(std::string(Message(status)));
  return failure;
}

inline Status AsStatus(const Failure& failure) {
  return {static_cast<StatusCode>(failure.code()), failure.message()};
}

}  // namespace feedbench
