// Measuring, apart from judging and printing.
//
// If one of these fails or is interrupted, `result` still holds the repeats that had finished,
// marked as partial.

#pragma once

#include "bench/job/job.h"
#include "common/status.h"
#include "protos/result.pb.h"

namespace feedbench {

// `feedbench run`
Status CompareLoading(Scenario scenario, Job& job, Result& result);

// `feedbench net`
Status CompareTransports(Scenario scenario, Job& job, Result& result);

// `feedbench stress`
Status StressServers(Scenario scenario, Job& job, Result& result);

// `feedbench storage`
Status SweepStorage(Scenario scenario, Job& job, Result& result);

// Stamps a result, adds rank 0's host and the placement to it, and from then on lets Ctrl-C leave
// it partial.
void BeginResult(std::string_view command, const Job& job, Result& result);

}  // namespace feedbench
