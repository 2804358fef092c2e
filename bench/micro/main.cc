// feedbench-micro [--data URL] [Google Benchmark's options]

#include <utility>

#include "bench/experiment/trials.h"
#include "bench/generate/generate.h"
#include "bench/micro/corpus.h"
#include "common/program.h"
#include "common/settings.h"
#include "pipeline/dataset/open.h"
#include "pipeline/pipeline.h"

namespace feedbench {
namespace {

constexpr uint32_t kCorpusBatches = 32;

StatusOr<Corpus> LoadCorpus(const std::string& url) {
  Corpus corpus;
  ApplyPresets(corpus.scenario);
  corpus.scenario.set_data(url);
  if (url.empty()) RETURN_IF_ERROR(UseGeneratedData(corpus.scenario, Progress()));
  ASSIGN_OR_RETURN(corpus.dataset, OpenDataset(corpus.scenario, Progress()));
  if (corpus.dataset.summary.opaque()) return UsageError("feedbench-micro needs images");
  Order order = OrderOf(corpus.scenario);
  order.set_keep_keys(true);
  Credit credit;
  credit.Grant(kCorpusBatches);
  ASSIGN_OR_RETURN(std::unique_ptr<BatchSource> source,
                   OpenReadSource(corpus.dataset, order, credit));
  while (corpus.batches.size() < kCorpusBatches) {
    ASSIGN_OR_RETURN(std::optional<Batch> batch, source->Next());
    if (batch) corpus.batches.push_back(*std::move(batch));
  }
  // It is reading ahead in the dataset, which is about to move.
  source.reset();
  return corpus;
}

Status RunBenchmarks(const std::vector<std::string>& words) {
  if (!words.empty() && (words.size() != 2 || words.front() != "--data")) {
    return UsageError("feedbench-micro takes --data URL and Google Benchmark's options");
  }
  ASSIGN_OR_RETURN(const Corpus corpus, LoadCorpus(words.empty() ? "" : words.back()));
  benchmark::AddCustomContext("data", corpus.scenario.data());
  AddPipelineBenchmarks(corpus);
  AddImageBenchmarks(corpus);
  AddTransportBenchmarks(corpus);
  AddTlsBenchmarks();
  AddLinkBenchmarks();
  AddFeedBenchmarks();
  benchmark::RunSpecifiedBenchmarks();
  return {};
}

}  // namespace
}  // namespace feedbench

int main(int argc, char** argv) {
  benchmark::Initialize(&argc, argv);
  return feedbench::RunProgram(argc, argv, feedbench::RunBenchmarks);
}
