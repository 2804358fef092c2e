#pragma once

#include "bench/document/document.h"
#include "protos/result.pb.h"

namespace feedbench::bench {

// A table each for the ranks, what the emulated links delivered, their faults, and the servers'
// shares, where the result has any.
void AddClusterTables(const Result& result, Document& document);

}  // namespace feedbench::bench
