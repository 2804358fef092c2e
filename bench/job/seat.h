#pragma once

#include "protos/job.pb.h"

namespace feedbench {

// This process's host and CPUs, and if asked, the GPUs that NVIDIA's driver shows it.
Seat DescribeSeat(bool with_gpus);

}  // namespace feedbench
