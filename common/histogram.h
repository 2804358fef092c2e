// Distributions of durations, in memory that does not grow with their number.

#pragma once

#include "common/clock.h"
#include "protos/batch.pb.h"
#include "protos/result.pb.h"

namespace feedbench {

// A negative duration, which only an error in a clock offset can give, counts as 0.
void Record(Duration duration, Durations& histogram);

void Merge(const Durations& from, Durations& into);

// Adds its counts and times. The first resident share is kept, and the largest limit.
void Merge(const Traffic& from, Traffic& into);

// Loaders that wait for a slower one leave their reading idle, which says nothing of its cause. So
// their sum takes its idle and capped times from the `slowest`.
void TakeReadingTimes(const Traffic& slowest, Traffic& sum);

// Far more was read than the batches needed. They were waiting for a few slow reads, while the
// read-ahead filled, so their rate is less than the store's.
inline bool ReadFarAhead(const Traffic& traffic) {
  return traffic.read_bytes() > 2 * traffic.needed_bytes();
}

// Percentiles within 1%, and the exact maximum. Something must have been recorded.
Latency Percentiles(const Durations& histogram);

// In seconds: the least, and those at each further 5%, up to 95%.
google::protobuf::RepeatedField<double> Quantiles(const Durations& histogram);

}  // namespace feedbench
