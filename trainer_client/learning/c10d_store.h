#pragma once

#include <torch/csrc/distributed/c10d/Store.hpp>

#include "trainer_client/feed/aten.h"
#include "trainer_client/learning/job_store.h"

namespace feedbench::trainer_client {

using StorePointer = c10::intrusive_ptr<c10d::Store>;

StorePointer OpenC10dStore(const JobStoreOptions& options);

}  // namespace feedbench::trainer_client
