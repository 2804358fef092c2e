#pragma once

#include "protos/job.pb.h"

namespace feedbench::bench {

// This process's host and CPUs, and if asked, the GPUs that NVIDIA's driver shows it.
RankInfo DescribeRank(bool with_gpus);

}  // namespace feedbench::bench
