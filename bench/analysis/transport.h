// Judges a result of `feedbench net`.

#pragma once

#include <string>
#include <vector>

#include "protos/result.pb.h"

namespace feedbench {

// Sets each measured run's `bottleneck`, and its transport's `limit`.
void NameLimits(Result& result);

// The `grpc` run that carried the most. Null if none was measured.
const Run* BestGrpc(const Result& result);

// The last ends in "host-limited" or "link-limited", if the limit is known.
std::vector<std::string> TransportSentences(const Result& result);

}  // namespace feedbench
