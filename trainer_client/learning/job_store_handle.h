#pragma once

#include <torch/csrc/distributed/c10d/Store.hpp>

#include "trainer_client/feed/aten.h"
#include "trainer_client/learning/job_store.h"

namespace feedbench {

struct JobStore::Handle {
  c10::intrusive_ptr<c10d::Store> store;
};

}  // namespace feedbench
