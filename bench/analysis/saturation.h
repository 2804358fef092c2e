// Judges a result of `feedbench storage`, whose runs are in the order of size and then concurrency.

#pragma once

#include <string>
#include <vector>

#include "protos/result.pb.h"

namespace feedbench {

// For each size of read, the run of the least concurrency that comes within 10% of the best rate.
std::vector<const Run*> Knees(const Result& result);

// Sets `saturates` in those that a higher concurrency follows.
void MarkSaturation(Result& result);

std::vector<std::string> StorageSentences(const Result& result);

// Of a run's reads, in bytes.
inline double MeanRead(const Run& run) {
  return run.bytes_per_second().median() / run.samples_per_second().median();
}

}  // namespace feedbench
