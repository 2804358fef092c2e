// Measuring, apart from judging and printing.
//
// If one of these fails or is interrupted, `result` still holds the repeats that had finished,
// marked as partial.

#pragma once

#include "bench/job/job.h"
#include "common/status.h"
#include "protos/result.pb.h"

namespace feedbench {

// What a measurement depends on besides its scenario.
struct Occasion {
  Job& job;
  // Of runs by --duration.
  uint64_t first_epoch = 0;
  // If set, `run` and `net` add every batch of their repeats.
  std::vector<RankTrace>* traces = nullptr;
  // It is all that the command does, so it says first how long it will take.
  bool states_time = false;
};

// `feedbench run`
Status CompareLoading(Scenario scenario, const Occasion& occasion, Result& result);

// `feedbench peers`, at one point of its sweep.
Status ComparePeers(Scenario scenario, const Occasion& occasion, Result& result);

// `feedbench net`
Status CompareTransports(Scenario scenario, const Occasion& occasion, Result& result);

// `feedbench stress`
Status StressServers(Scenario scenario, const Occasion& occasion, Result& result);

// `feedbench storage`
Status SweepStorage(Scenario scenario, const Occasion& occasion, Result& result);

// Stamps a result, adds rank 0's host and the placement to it, and from then on lets Ctrl-C leave
// it partial.
void BeginResult(std::string_view command, const Job& job, Result& result);

// The place whose turn it is, if every other round goes backwards so that drift favours neither
// end.
inline size_t BackAndForth(size_t turn, size_t places) {
  return turn / places % 2 == 0 ? turn % places : places - 1 - turn % places;
}

}  // namespace feedbench
