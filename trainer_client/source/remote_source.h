#pragma once

#include <memory>

#include "pipeline/batch_source.h"
#include "protos/trial.pb.h"
#include "trainer_client/source/grpc_client.h"

namespace feedbench {

// Batches from one session on a server, over the route's connections, with their timelines moved
// to this host's clock. The credit and the pool must outlive it.
StatusOr<std::unique_ptr<BatchSource>> OpenRemoteSource(const Route& route, const Open& open,
                                                        const ServerProbe& server, Credit& credit,
                                                        BufferPool& buffers);

}  // namespace feedbench
