// libtorch takes about a second and 150 MB to load, and a lone trainer without a device has no use
// for it. So feed/ and learning/ are a module, which is loaded when a trial first needs it.

#pragma once

#include "common/status.h"
#include "protos/job.pb.h"
#include "trainer_client/module.h"

namespace feedbench::trainer_client {

// It stays loaded until the process ends.
StatusOr<const Libtorch*> LoadLibtorch();

// Under a launcher, it connects to rank 0.
StatusOr<JobStoreOptions> StoreAt(const Rendezvous& at);

}  // namespace feedbench::trainer_client
