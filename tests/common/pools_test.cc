#include <atomic>
#include <future>
#include <latch>
#include <numeric>
#include <set>

#include "common/buffer_pool.h"
#include "common/machine.h"
#include "common/rate_limiter.h"
#include "common/streaming_copy.h"
#include "common/worker_pool.h"
#include "tests/fixtures.h"

namespace feedbench {
namespace {

using namespace std::chrono_literals;

TEST(BufferPoolTest, ASteadyStateAllocatesNothing) {
  int allocations = 0;
  BufferPool pool([&](size_t bytes) {
    ++allocations;
    return AllocateResident(bytes);
  });
  const Buffer held = pool.Acquire(1500);
  for (size_t bytes = 1500; bytes < 1600; ++bytes) EXPECT_NE(pool.Acquire(bytes), held);
  // One held, one for the first of the loop, and one with room for the rest.
  EXPECT_EQ(allocations, 3);
}

TEST(BufferPoolTest, ARareLargeSizeDoesNotInflateEveryBlock) {
  size_t allocated = 0;
  BufferPool pool([&](size_t bytes) {
    allocated += bytes;
    return AllocateResident(bytes);
  });
  std::vector<Buffer> ring(50);
  for (size_t i = 0; i < 10'000; ++i) {
    ring[i % ring.size()] = pool.Acquire(i % 101 == 0 ? 1'000'000 : 1000);
  }
  EXPECT_LT(allocated, 2'000'000);
}

TEST(BufferPoolTest, ABufferOutlivesItsPool) {
  const Buffer buffer = BufferPool().Acquire(1 << 20);
  buffer.get()[(1 << 20) - 1] = 7;
  EXPECT_EQ(std::accumulate(buffer.get(), buffer.get() + (1 << 20), 0), 7);
}

TEST(StreamingCopyTest, CopiesExactlyItsRangeAtAnyAlignment) {
  const std::vector<uint8_t> from = Noise({200, 1}, 1);
  for (int offset = 0; offset < 70; ++offset) {
    for (const int bytes : {0, 1, 63, 64, 65, 500}) {
      std::vector<uint8_t> to(600);
      std::vector<uint8_t> expected(600);
      StreamingCopy(&to[offset], &from[3], bytes);
      std::copy_n(&from[3], bytes, &expected[offset]);
      ASSERT_EQ(to, expected) << offset << " " << bytes;
    }
  }
}

TEST(WorkerPoolTest, RunsEachItemOnceWithinTheQueuesLimit) {
  WorkerPool pool(8, "test");
  WorkerPool::Queue queue(pool, 3);
  std::vector<std::atomic<int>> runs(200);
  std::atomic<int> working = 0;
  std::latch done(10);
  for (size_t loop = 0; loop < 10; ++loop) {
    queue.Push({.items = 20,
                .each =
                    [&, loop](size_t item) {
                      EXPECT_LE(++working, 3);
                      std::this_thread::sleep_for(1ms);
                      ++runs[loop * 20 + item];
                      --working;
                    },
                .done = [&] { done.count_down(); }});
  }
  done.wait();
  for (const std::atomic<int>& count : runs) EXPECT_EQ(count, 1);
}

TEST(WorkerPoolTest, ThreadsOfEveryGroupHelpWithOneLoop) {
  constexpr size_t kThreads = 24;
  WorkerPool pool(kThreads, "test", std::vector(6, AllowedCpus()));
  WorkerPool::Queue queue(pool);
  for (int round = 0; round < 50; ++round) {
    std::latch all_begun(kThreads);
    std::latch done(1);
    std::vector<std::thread::id> threads(kThreads);
    const auto meet = [&](size_t i) {
      threads[i] = std::this_thread::get_id();
      all_begun.arrive_and_wait();
    };
    queue.Push({kThreads, meet, [&] { done.count_down(); }});
    done.wait();
    EXPECT_EQ(std::set(threads.begin(), threads.end()).size(), kThreads);
  }
}

TEST(WorkerPoolTest, SharesItsTimeAndNotItsTurns) {
  WorkerPool pool(1, "test");
  WorkerPool::Queue greedy(pool, 1);
  WorkerPool::Queue modest(pool, 1);
  std::string order;
  std::latch pushed(1);
  std::latch done(5);
  const auto push = [&](WorkerPool::Queue& queue, char name, int cost_ms) {
    queue.Push({1,
                [&, cost_ms](size_t) {
                  pushed.wait();
                  const Duration end = ThreadCpuTime() + std::chrono::milliseconds(cost_ms);
                  while (ThreadCpuTime() < end) continue;
                },
                [&, name] {
                  order += name;
                  done.count_down();
                }});
  };
  for (int i = 0; i < 2; ++i) push(greedy, 'g', 200);
  for (int i = 0; i < 3; ++i) push(modest, 'm', 0);
  pushed.count_down();
  done.wait();
  EXPECT_EQ(order, "gmmmg");
}

TEST(WorkerPoolTest, ALongLoopDoesNotHoldAnotherUserUp) {
  WorkerPool pool(1, "test");
  std::latch begun(1);
  std::latch done(1);
  std::atomic<int> items = 0;
  WorkerPool::Queue greedy(pool, 1);
  WorkerPool::Queue modest(pool, 1);
  greedy.Push({1000,
               [&](size_t) {
                 if (items++ == 0) begun.count_down();
                 std::this_thread::sleep_for(std::chrono::milliseconds(10));
               },
               [] {}});
  begun.wait();
  modest.Push({1, [](size_t) {}, [&] { done.count_down(); }});
  done.wait();
  EXPECT_LT(items, 1000);
}

TEST(WorkerPoolTest, DestroyingAQueueDropsWhatHasNotBegun) {
  WorkerPool pool(2, "test");
  std::atomic<int> begun = 0;
  bool done = false;
  {
    WorkerPool::Queue queue(pool, 2);
    queue.Push({100'000,
                [&](size_t) {
                  ++begun;
                  std::this_thread::sleep_for(1ms);
                },
                [&] { done = true; }});
    while (begun == 0) std::this_thread::yield();
  }
  EXPECT_LT(begun, 100'000);
  EXPECT_FALSE(done);
}

TEST(RateLimiterTest, HoldsTheRateAlthoughEverySleepOvershoots) {
  SimulatedTime time(/*overshoot=*/3ms);
  RateLimiter limiter(1000, time);
  const Instant began = time.Now();
  for (int i = 0; i < 10; ++i) limiter.Admit(10, began);
  EXPECT_EQ(time.Now() - began, 103ms);
}

TEST(RateLimiterTest, SavesUpNoIdleTime) {
  SimulatedTime time;
  RateLimiter limiter(1000, time);
  time.Advance(20ms);
  const Instant arrived = time.Now();
  limiter.Admit(2, arrived);
  EXPECT_EQ(time.Now() - arrived, 2ms);
}

TEST(RateLimiterTest, CancellingEndsASleepOfYears) {
  RateLimiter limiter(1);
  std::future<void> sleeper =
      std::async(std::launch::async, [&] { limiter.Admit(100'000'000, Now()); });
  limiter.Cancel();
  EXPECT_EQ(sleeper.wait_for(60s), std::future_status::ready);
}

}  // namespace
}  // namespace feedbench
