#pragma once

#include <vector>

#include "common/status.h"
#include "protos/result.pb.h"

namespace feedbench {

// Reasons not to take the figures at face value. The bottlenecks must have been named.
std::vector<Warning> Warnings(const Result& result);

// In each repeat: 10 batches and half a second.
bool MeasuredLongEnough(const Run& run);

// Fails if a sample was lost or repeated, if all were skipped, if ranks ended with different
// weights, or if the runs' digests differ.
Status CheckDelivery(const Result& result);

}  // namespace feedbench
