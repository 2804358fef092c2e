#pragma once

#include <vector>

#include "protos/result.pb.h"

namespace feedbench {

// Reasons not to take the figures at face value. The bottlenecks must have been named.
std::vector<Warning> Warnings(const Result& result);

// In each repeat: 10 batches and half a second.
bool MeasuredLongEnough(const Run& run);

}  // namespace feedbench
