#pragma once

#include "trainer_client/feed/feed.h"
#include "trainer_client/feed/self_test.h"
#include "trainer_client/learning/libtorch_facts.h"
#include "trainer_client/learning/model.h"
#include "trainer_client/learning/rank_group.h"

namespace feedbench::trainer_client {

// The ways into feed/ and learning/, for a program that does not link them.
struct Libtorch {
  decltype(&DescribeLibtorch) describe;
  decltype(&NewFeed) new_feed;
  decltype(&TestFeed) test_feed;
  decltype(&CompareFeedWithCopy) compare_feed_with_copy;
  decltype(&ReleaseCachedMemory) release_cached_memory;
  decltype(&NewModel) new_model;
  decltype(&NewRankGroup) new_rank_group;
};

}  // namespace feedbench::trainer_client
