#pragma once

#include "trainer_client/feed/feed.h"
#include "trainer_client/learning/model.h"
#include "trainer_client/learning/rank_group.h"

namespace feedbench {

// The ways into feed/ and learning/, for a program that does not link them.
struct Libtorch {
  decltype(&NewFeed) new_feed;
  decltype(&ReleaseCachedMemory) release_cached_memory;
  decltype(&NewModel) new_model;
  decltype(&NewRankGroup) new_rank_group;
};

}  // namespace feedbench
