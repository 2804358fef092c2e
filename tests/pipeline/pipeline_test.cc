#include "pipeline/pipeline.h"

#include <future>

#include "pipeline/transform/transform.h"
#include "tests/fixtures.h"

namespace feedbench::pipeline {
namespace {

using testing::ElementsAre;

class PipelineTest : public testing::Test {
 protected:
  // With `encoded`, decodes that payload again, as a trainer does.
  StatusOr<std::vector<Batch>> Load(const std::string& text) {
    const auto spec = FromText<BatchSpec>(text);
    const Dataset dataset = Must(InMemory(files));
    Credit credit;
    credit.Grant(1000);
    const SourceOpener open = [&](const BatchSpec& wanted, Credit& granted) {
      return OpenPipeline(&dataset, wanted, {granted, threads, memory, buffers});
    };
    ASSIGN_OR_RETURN(const std::unique_ptr<BatchSource> source,
                     spec.recipe().payload() == Recipe::ENCODED
                         ? OpenDecoder(open, spec, {credit, threads, memory, buffers})
                         : open(spec, credit));
    return Drain(*source);
  }

  Files files = SmallJpegs(23);
  LoaderThreads threads{5};
  MemoryBudget memory{1 << 30};
  BufferPool buffers;
};

TEST_F(PipelineTest, BatchesDoNotDependOnConcurrency) {
  const std::string spec = "recipe { batch_size: 4 shuffle: true } steps { count: 12 } ";
  const auto expected =
      Contents(Must(Load(spec + "workers: 1 reads_in_flight: 1 read_ahead_bytes: 1")));
  EXPECT_EQ(expected.size(), 12);
  EXPECT_EQ(Contents(Must(Load(spec + "workers: 2 reads_in_flight: 3"))), expected);
  EXPECT_EQ(Contents(Must(Load(spec + "workers: 5 reads_in_flight: 16"))), expected);
}

TEST_F(PipelineTest, AnyStepOfAnyRankCanBeMadeWithoutThoseBeforeIt) {
  const std::string recipe = "recipe { batch_size: 3 shuffle: true rank: 1 ranks: 3 } ";
  const auto all = Contents(Must(Load(recipe + "steps { count: 9 }")));
  EXPECT_THAT(Contents(Must(Load(recipe + "steps { first: 2 stride: 3 count: 3 }"))),
              ElementsAre(all[2], all[5], all[8]));
}

TEST_F(PipelineTest, TheSeedAndTheEpochChangeTheCrops) {
  const auto pixels = [&](const std::string& spec) {
    const Batch batch = Must(Load(spec)).front();
    return std::vector(batch.bytes().begin(), batch.bytes().end());
  };
  const auto first = pixels("recipe { batch_size: 23 } steps { count: 1 }");
  EXPECT_FALSE(pixels("recipe { batch_size: 23 seed: 1 } steps { count: 1 }") == first);
  EXPECT_FALSE(pixels("recipe { batch_size: 23 } steps { first: 1 count: 1 }") == first);
}

TEST_F(PipelineTest, TheEncodedPayloadDecodesToTheSameBatches) {
  for (const std::string transform : {"'train'", "'resize(9), cutout(2)'", "'none'"}) {
    const std::string spec =
        "steps { count: 7 } recipe { batch_size: 5 shuffle: true transform: " + transform;
    EXPECT_EQ(Contents(Must(Load(spec + " payload: ENCODED }"))),
              Contents(Must(Load(spec + " }"))));
  }
}

TEST_F(PipelineTest, WithoutATransformImagesAreRaggedAndKeepTheirSizes) {
  const Batch batch =
      Must(Load("recipe { batch_size: 2 transform: 'none' } steps { count: 1 }")).front();
  const std::span<int64_t> sizes = batch.Values<int64_t>(*batch.Find(kImageSizes));
  EXPECT_THAT(std::vector(sizes.begin(), sizes.end()), ElementsAre(16, 20, 49, 47));
  EXPECT_THAT(batch.Find(kImages)->row_splits(), ElementsAre(0, 16 * 20, 16 * 20 + 49 * 47));
  EXPECT_EQ(CheckHeader(batch.header), Status());
}

TEST_F(PipelineTest, ABadSampleFailsWithItsNameAndTheRemedy) {
  files["class1/0004.jpg"].resize(700);
  EXPECT_THAT(Load("recipe { batch_size: 4 } steps { count: 6 }"),
              FailsWith("decoding class1/0004.jpg: JPEG ends early at byte 700\nTo go on"));
}

TEST_F(PipelineTest, ASkippedSampleLeavesTheBatchAsIfItHadNeverBeenThere) {
  for (const std::string transform : {"'eval'", "'none'"}) {
    const std::string spec =
        "steps { count: 1 } recipe { batch_size: 23 skip_bad_samples: true transform: " +
        transform + " }";
    files = SmallJpegs(23);
    files["class0/0003.jpg"].resize(700);
    files["class2/0005.jpg"].clear();
    const Batch skipping = Must(Load(spec)).front();
    files.erase("class0/0003.jpg");
    files.erase("class2/0005.jpg");
    EXPECT_TRUE(std::ranges::equal(skipping.bytes(), Must(Load(spec)).front().bytes()));
    EXPECT_EQ(skipping.samples(), 21);
    ASSERT_EQ(skipping.header.skipped_size(), 2);
    EXPECT_EQ(skipping.header.skipped(1).reason(), "class2/0005.jpg: the file is empty");
  }
}

TEST_F(PipelineTest, ABatchOfOnlySkippedSamplesIsStillAStep) {
  files = {{"a/1.jpg", ""}, {"a/2.jpg", ""}};
  const auto batches =
      Must(Load("recipe { batch_size: 1 skip_bad_samples: true } steps { count: 2 }"));
  ASSERT_EQ(batches.size(), 2);
  EXPECT_THAT(batches[1].Find(kImages)->shape(), ElementsAre(0, kCropSide, kCropSide, 3));
}

TEST_F(PipelineTest, NothingIsAssembledWithoutCreditAndCancellingEndsTheWait) {
  const Dataset dataset = Must(InMemory(files));
  std::atomic<int> allocated = 0;
  BufferPool counted([&](size_t bytes) {
    ++allocated;
    return AllocateResident(bytes);
  });
  Credit credit;
  const auto source = Must(OpenPipeline(&dataset, FromText<BatchSpec>("recipe { batch_size: 2 }"),
                                        {credit, threads, memory, counted}));
  credit.Grant(3);
  const std::vector held = {Must(source->Next()), Must(source->Next()), Must(source->Next())};
  std::future<NextBatch> fourth = std::async(std::launch::async, [&] { return source->Next(); });
  EXPECT_EQ(fourth.wait_for(std::chrono::milliseconds(200)), std::future_status::timeout);
  EXPECT_EQ(allocated, 3);
  source->Cancel();
  EXPECT_EQ(fourth.get().status().code(), StatusCode::kCancelled);
}

TEST_F(PipelineTest, AStageAloneDoesOnlyItsOwnWork) {
  const auto stages = [&](const std::string& scope) {
    const Batch batch =
        Must(Load("recipe { batch_size: 4 } steps { count: 1 } scope: " + scope)).front();
    EXPECT_EQ(batch.samples(), 4);
    EXPECT_EQ(batch.header.payload_bytes(), 0);
    std::vector<StageSpan::Stage> visited;
    for (const StageSpan& span : batch.header.stage_spans()) visited.push_back(span.stage());
    return visited;
  };
  EXPECT_THAT(stages("STORAGE_ALONE"), ElementsAre(StageSpan::STORAGE));
  EXPECT_THAT(stages("DECODE_ALONE"), ElementsAre(StageSpan::DECODE));
  EXPECT_THAT(stages("BLANK"), ElementsAre());
}

TEST_F(PipelineTest, OrdersOverALimitAreRefused) {
  EXPECT_THAT(Load("recipe { batch_size: 0 }"), FailsWith("batch size"));
  EXPECT_THAT(Load("recipe { batch_size: 8000 payload: FLOAT32 }"), FailsWith("limit of 4 GiB"));
  EXPECT_THAT(Load("recipe { batch_size: 1 rank: 2 ranks: 2 }"), FailsWith("no rank 2"));
  EXPECT_THAT(Load("recipe { batch_size: 1 } decode_limit: -1"), FailsWith("at least"));
}

TEST(CheckHeaderTest, RefusesTensorsThatReachOutsideThePayload) {
  for (const std::string tensor :
       {"shape: 129", "shape: 65 offset: 64", "shape: -1", "shape: [4294967296, 4294967296]",
        "shape: 17 type: INT64", "shape: 8 row_splits: [0, 9]", "shape: 8 row_splits: [0, 4, 8]"}) {
    EXPECT_THAT(CheckHeader(FromText<BatchHeader>("payload_bytes: 128 sample_ids: 1 tensors {" +
                                                  tensor + "}")),
                FailsWith("does not fit"))
        << tensor;
  }
}

}  // namespace
}  // namespace feedbench::pipeline
