// The store of a launched job, over TCP. c10d's TCPStore would listen on every address, and admit
// anyone.

#pragma once

#include <memory>

#include "common/status.h"
#include "protos/job.pb.h"
#include "trainer_client/learning/job_store.h"

namespace feedbench::trainer_client {

// Rank 0's, which lasts as long as the result. It listens at the rendezvous, and admits those who
// prove that they have its token.
StatusOr<std::shared_ptr<JobStore>> ServeJobStore(const Rendezvous& at);

// Tries to reach rank 0 for `join_seconds`.
StatusOr<std::shared_ptr<JobStore>> JoinJobStore(const Rendezvous& at);

}  // namespace feedbench::trainer_client
