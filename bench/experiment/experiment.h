// Measuring, apart from judging and printing.
//
// If one of these fails or is interrupted, `result` still holds the repeats that had finished,
// marked as partial.

#pragma once

#include "common/status.h"
#include "protos/result.pb.h"

namespace feedbench {

// `feedbench run`
Status CompareLoading(Scenario scenario, Result& result);

// `feedbench net`
Status CompareTransports(Scenario scenario, Result& result);

// `feedbench stress`
Status StressServers(Scenario scenario, Result& result);

// `feedbench storage`
Status SweepStorage(Scenario scenario, Result& result);

// Stamps a result, adds this host to it, and from then on lets Ctrl-C leave it partial.
void BeginResult(std::string_view command, Result& result);

}  // namespace feedbench
