#pragma once

#include "common/status.h"
#include "protos/trial.pb.h"
#include "trainer_client/module.h"

namespace feedbench::trainer_client {

// For a trial that asks about libtorch or the feed, in place of loading anything.
StatusOr<Measurement> AnswerInquiry(const Trial& trial, const Libtorch& libtorch);

}  // namespace feedbench::trainer_client
