#include "common/file.h"
#include "common/histogram.h"
#include "common/machine.h"
#include "common/socket.h"
#include "tests/fixtures.h"

namespace feedbench {
namespace {

TEST(HistogramTest, MergedPercentilesAreWithinOnePercent) {
  Durations odd;
  Durations even;
  for (int ms = 1; ms <= 1000; ++ms) {
    Record(std::chrono::milliseconds(ms), ms % 2 == 1 ? odd : even);
  }
  Merge(odd, even);
  const Latency latency = Percentiles(even);
  EXPECT_NEAR(latency.p50(), 0.5, 0.005);
  EXPECT_NEAR(latency.p90(), 0.9, 0.009);
  EXPECT_NEAR(latency.p99(), 0.99, 0.0099);
  EXPECT_EQ(latency.max(), 1);
}

TEST(CpuQuotaTest, IsTheTightestAmongTheAncestors) {
  const TempFolder root({{"cpu.max", "max 100000\n"},
                         {"pod/cpu.max", "150000 100000\n"},
                         {"pod/job/cpu.max", "400000 100000\n"}});
  EXPECT_EQ(CpuQuota("0::/pod/job\n", root.path()), 1.5);
  EXPECT_EQ(CpuQuota("0::/\n", root.path()), std::nullopt);
}

TEST(CpuQuotaTest, ReadsVersionOneInAContainerThatSeesOnlyItsOwnGroup) {
  const TempFolder root({{"cpu,cpuacct/cpu.cfs_quota_us", "200000\n"},
                         {"cpu,cpuacct/cpu.cfs_period_us", "100000\n"}});
  EXPECT_EQ(CpuQuota("5:memory:/docker/a\n4:cpu,cpuacct:/docker/a\n", root.path()), 2);
}

TEST(MemoryLimitTest, IsTheContainersInEitherVersion) {
  const TempFolder root({{"memory.max", "max\n"},
                         {"pod/memory.max", "8000000000\n"},
                         {"pod/job/memory.max", "max\n"},
                         {"memory/memory.limit_in_bytes", "4000000000\n"}});
  EXPECT_EQ(MemoryLimit("0::/pod/job\n", root.path()), 8e9);
  EXPECT_EQ(MemoryLimit("0::/\n", root.path()), std::nullopt);
  EXPECT_EQ(MemoryLimit("5:memory:/docker/a\n", root.path()), 4e9);
}

TEST(AtomicFileTest, LeavesTheOldFileUnlessCommitted) {
  const TempFolder folder(Files{{"result", "old"}});
  const std::filesystem::path path = folder.path() / "result";
  EXPECT_EQ(Must(AtomicFile::Create(path)).Append(AsBytes("half")), Status());
  EXPECT_EQ(Must(ReadFile(path, 100)), "old");
  EXPECT_EQ(std::distance(std::filesystem::directory_iterator(folder.path()), {}), 1);
  EXPECT_EQ(WriteFile(path, AsBytes("new")), Status());
  EXPECT_EQ(Must(ReadFile(path, 100)), "new");
}

TEST(AtomicFileTest, WritesThroughALinkAndIntoADevice) {
  const TempFolder folder(Files{{"target", "old"}});
  std::filesystem::create_symlink("target", folder.path() / "link");
  EXPECT_EQ(WriteFile(folder.path() / "link", AsBytes("new")), Status());
  EXPECT_EQ(Must(ReadFile(folder.path() / "target", 100)), "new");
  EXPECT_THAT(WriteFile("/dev/full", AsBytes("new")), FailsWith("No space left"));
}

TEST(AddressTest, ParsesWhatItPrints) {
  for (const char* text : {"loader-3:50051", "127.0.0.1:0", "[::1]:80"}) {
    EXPECT_EQ(Must(Address::Parse(text)).ToString(), text);
  }
  for (const char* text : {"", "host", "host:", ":80", "host:65536", "::1:80", "http://host:80"}) {
    EXPECT_THAT(Address::Parse(text), FailsWith("HOST:PORT")) << text;
  }
}

}  // namespace
}  // namespace feedbench
