#pragma once

#include "common/status.h"
#include "protos/result.pb.h"

namespace feedbench::bench {

// Fails if a sample was lost or repeated, if all were skipped, if ranks ended with different
// weights, or if the runs' digests differ.
Status CheckDelivery(const Result& result);

}  // namespace feedbench::bench
