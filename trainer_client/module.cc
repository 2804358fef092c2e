#include "trainer_client/module.h"

namespace feedbench::trainer_client {

// LoadLibtorch looks it up by name.
extern "C" const Libtorch kFeedbenchLibtorch = {
    DescribeLibtorch,    NewFeed,  TestFeed,    CompareFeedWithCopy,
    ReleaseCachedMemory, NewModel, NewRankGroup};

}  // namespace feedbench::trainer_client
