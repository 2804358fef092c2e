#include "bench/commands/validate/loopback_store.h"

#include <algorithm>
#include <latch>

#include "bench/commands/validate/s3_replies.h"
#include "bench/scenario/sweep.h"
#include "pipeline/dataset/open.h"
#include "pipeline/pipeline.h"
#include "tests/fixtures.h"

namespace feedbench::bench {
namespace {

TEST(LoopbackStoreTest, TheS3ReaderListsSeveralPagesAndReadsRanges) {
  Files files;
  for (int i = 0; i < 1200; ++i) files[fmt::format("a/{:04}.bin", i)] = "x";
  std::string& large = files["large.bin"];
  for (int i = 0; large.size() < 9'000'000; ++i) large += std::to_string(i);
  const TempFolder folder(files);
  const std::unique_ptr<validate::LoopbackStore> endpoint = Must(validate::LoopbackStore::Start(0));
  DataSettings settings;
  ASSERT_EQ(
      ApplySettings(
          AsAssignments(Must(endpoint->Serve(validate::kLongTailBucket, "set", folder.path()))),
          settings),
      Status());
  const std::unique_ptr<pipeline::Store> store =
      Must(pipeline::OpenStore(settings.data(), pipeline::StoreOptionsOf(settings)));
  pipeline::Listing listing;
  ASSERT_EQ(store->List({},
                        [&](const pipeline::Object& object) {
                          listing.Add(object);
                          return true;
                        }),
            Status());
  ASSERT_EQ(listing.size(), files.size());

  std::vector<uint8_t> bytes(large.size() - 10);
  std::latch done(1);
  const std::unique_ptr<pipeline::Reader> reader = store->NewReader(4);
  reader->Submit({{listing[1200], 7, bytes}}, [&](const Status& status, Instant) {
    EXPECT_EQ(status, Status());
    done.count_down();
  });
  done.wait();
  EXPECT_TRUE(AsText(bytes) == large.substr(7, bytes.size()));
}

TEST(LoopbackStoreTest, SmallObjectsFromFarAwayAreReadMoreThan512AtATime) {
  Files files;
  for (int i = 0; i < 1000; ++i) files[fmt::format("{:04}.bin", i)] = "0123456789";
  const TempFolder folder(files);
  const std::unique_ptr<validate::LoopbackStore> endpoint = Must(validate::LoopbackStore::Start(0));
  DataSettings settings;
  ASSERT_EQ(ApplySettings(
                AsAssignments(Must(endpoint->Serve(validate::kPromptBucket, "set", folder.path()))),
                settings),
            Status());
  const std::unique_ptr<LinkEmulator> link =
      Must(LinkEmulator::Start(FromText<Link>("rtt_seconds: 0.5")));
  pipeline::Dataset dataset = Must(pipeline::OpenDataset(settings, Progress()));
  Must(pipeline::ReadThrough(*link, settings, dataset));

  pipeline::Credit credit;
  credit.Grant(4);
  const std::unique_ptr<pipeline::BatchSource> source = Must(pipeline::OpenReadSource(
      dataset, FromText<BatchSpec>("recipe { batch_size: 100 } steps { count: 600 }"), credit));
  for (uint32_t reads = 0; reads <= 512; credit.Grant(1)) {
    const std::optional<pipeline::Batch> batch = Must(source->Next());
    ASSERT_TRUE(batch) << "they stopped at " << reads;
    reads = batch->header.traffic().reads_in_flight();
  }
}

TEST(S3RepliesTest, OnlyTheAddedFilesCanBeReadAndOnlyAsTheyWere) {
  const TempFolder folder({{"in/a.bin", "0123456789"}, {"out.bin", "other"}});
  validate::S3Replies replies(0);
  ASSERT_EQ(replies.Add("set", folder.path() / "in"), Status());
  const auto status = [&](const std::string& line, const std::string& header = "") {
    return replies.Answer(line + " HTTP/1.1\r\n" + header).text.substr(9, 3);
  };
  EXPECT_EQ(status("GET /prompt/set/a.bin"), "200");
  EXPECT_EQ(status("GET /prompt/set/a.bin", "Range: bytes=2-"), "206");
  EXPECT_EQ(status("GET /prompt/set/a.bin", "range: bytes=10-11"), "416");
  EXPECT_EQ(status("GET /prompt/set/a.bin", "If-Match: \"old\""), "412");
  EXPECT_EQ(status("GET /prompt/set/../out.bin"), "404");
  EXPECT_EQ(status("GET /other/set/a.bin"), "404");
  EXPECT_EQ(status("PUT /prompt/set/a.bin"), "405");
  EXPECT_EQ(status(""), "405");
}

TEST(S3RepliesTest, ReplyTimesSpreadAsTheBucketsNameSays) {
  const auto sorted_times = [](std::string_view bucket) {
    pipeline::Random random(1);
    std::vector<double> times(10'000);
    std::ranges::generate(times, [&] { return validate::ReplySeconds(bucket, random); });
    std::ranges::sort(times);
    return times;
  };
  EXPECT_EQ(sorted_times(validate::kPromptBucket).back(), 0);
  EXPECT_NEAR(sorted_times(validate::kLongTailBucket)[5000], 0.008, 0.001);
  EXPECT_NEAR(sorted_times(validate::kLongTailBucket)[9900], 0.1, 0.03);
  EXPECT_EQ(sorted_times(validate::kFewFastBucket)[100], 0.002);
  EXPECT_GE(sorted_times(validate::kFewFastBucket)[300], 0.08);
}

}  // namespace
}  // namespace feedbench::bench
