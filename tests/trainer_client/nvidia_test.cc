// Our calls of NVIDIA's C interfaces, against stand-ins. Once one is loaded, it answers to the real
// one's name.

#include <thread>

#include "common/shared_library.h"
#include "tests/fixtures.h"
#include "trainer_client/feed/pinned_memory.h"
#include "trainer_client/learning/nccl.h"

namespace feedbench::trainer_client {
namespace {

TEST(PinnedMemoryTest, AnyThreadPinsAndFreesJustTheBytesAskedFor) {
  const SharedLibrary driver(FEEDBENCH_FAKE_NVIDIA "/libcuda.so.1");
  const auto pinned_bytes = driver.Find<size_t()>("FakePinnedBytes");
  Buffer buffer;
  std::jthread([&] { buffer = AllocatePinned(1, 5'000'000); }).join();
  EXPECT_EQ(pinned_bytes(), 5'000'000);
  buffer.reset();
  EXPECT_EQ(pinned_bytes(), 0);
  EXPECT_EQ(AllocatePinned(/*gpu=*/2, 100), nullptr);
  EXPECT_EQ(driver.Find<int()>("FakeContextsHeld")(), 0);
}

TEST(NcclTest, RanksAverageAndFailuresHaveNcclsWords) {
  if (dlopen("libnccl.so.2", RTLD_NOW | RTLD_NOLOAD) != nullptr)
    GTEST_SKIP() << "this libtorch has loaded a real NCCL";
  ASSERT_TRUE(SharedLibrary(FEEDBENCH_FAKE_NVIDIA "/libnccl.so.2"));
  EXPECT_EQ(Nccl::Version(), 22705);
  const Nccl::UniqueId id = Nccl::NewId();
  std::vector<float> first = {1, 2};
  std::vector<float> second = {3, 8};
  {
    const std::jthread other([&] { Nccl(id, 1, 2).Average(second.data(), 2); });
    Nccl(id, 0, 2).Average(first.data(), 2);
  }
  EXPECT_THAT(first, testing::ElementsAre(2, 5));
  EXPECT_EQ(second, first);
  EXPECT_THAT([] { Nccl({}, 0, 2); },
              testing::ThrowsMessage<std::runtime_error>("ncclCommInitRank: invalid argument"));
}

}  // namespace
}  // namespace feedbench::trainer_client
