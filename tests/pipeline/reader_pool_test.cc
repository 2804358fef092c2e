#include "pipeline/storage/reader_pool.h"

#include <thread>

#include "tests/fixtures.h"

namespace feedbench::pipeline {
namespace {

class PlayedPool final : public ReaderPool {
 public:
  PlayedPool() : ReaderPool(16) {
    SizeByFeedback(/*page_cached=*/false);
    NoteLate(true);
  }

  bool backlogged() const override { return waiting; }

  // All the reads in flight end at once, after longer than the shortest round.
  void Burst(Duration delay) {
    std::this_thread::sleep_for(std::chrono::milliseconds(50));
    Count(1000 * size(), size(), delay);
  }

  bool waiting = true;

 private:
  std::unique_ptr<Reader> MakeReader() override { return nullptr; }
  void Resize(size_t /*size*/) override {}
};

TEST(ReaderPoolTest, NoRateIsJudgedOverLessTimeThanAReplyTakes) {
  PlayedPool pool;
  for (int burst = 0; burst < 2; ++burst) pool.Burst(std::chrono::hours(1));
  EXPECT_EQ(pool.size(), 16);
  for (int burst = 0; burst < 2; ++burst) pool.Burst(std::chrono::milliseconds(1));
  EXPECT_EQ(pool.size(), 32);
}

TEST(ReaderPoolTest, ItIsStillGrowingBetweenTwoBacklogs) {
  PlayedPool pool;
  pool.Burst({});
  pool.waiting = false;
  EXPECT_TRUE(pool.growing());
  pool.Burst({});
  EXPECT_FALSE(pool.growing());
}

}  // namespace
}  // namespace feedbench::pipeline
