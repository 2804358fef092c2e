#pragma once

#include <string_view>

#include "bench/document/document.h"
#include "bench/harness/harness.h"
#include "bench/harness/trials.h"
#include "common/settings.h"
#include "protos/result.pb.h"

namespace feedbench::bench::net {

// The settings that may be swept.
Fields SweptOptions();

// `transport` is "tcp", "grpc" or "grpc-plain".
Trial TransportTrial(const Scenario& scenario, const Site& site, std::string_view transport);

Status Measure(Scenario scenario, Harness& harness, Result& result);

// Also sets each transport's `limit`.
void Judge(Result& result);

// The `grpc` run that carried the most. Null if none was measured.
const Run* BestGrpc(const Result& result);

Document Present(const Result& result);

}  // namespace feedbench::bench::net
