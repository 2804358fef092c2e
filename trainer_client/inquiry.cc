#include "trainer_client/inquiry.h"

#include "trainer_client/guarded.h"

namespace feedbench::trainer_client {
namespace {

void DescribeTorch(const LibtorchFacts& facts, TorchReport& report) {
  report.set_version(facts.version);
  report.set_folder(Printable(facts.folder));
  report.set_cuda_version(facts.cuda_version);
  report.set_gpus(facts.gpus);
  if (!facts.gpu_failure.empty()) report.set_gpu_failure(Printable(facts.gpu_failure));
  report.set_nccl_version(facts.nccl_version);
}

void CheckFeed(const std::string& device, const Libtorch& libtorch, FeedChecks& checks) {
  for (const auto& [name, holds] : libtorch.test_feed(device))
    *(holds ? checks.add_passed() : checks.add_failed()) = name;
  const auto [copying, also_normalizing] = libtorch.compare_feed_with_copy(device);
  checks.mutable_over_copy()->Add(copying.begin(), copying.end());
  checks.mutable_normalizing_over_copy()->Add(also_normalizing.begin(), also_normalizing.end());
}

}  // namespace

StatusOr<Measurement> AnswerInquiry(const Trial& trial, const Libtorch& libtorch) {
  Measurement answer;
  RETURN_IF_ERROR(Guarded(StatusCode::kFailedPrecondition, "asking libtorch about itself",
                          [&] { DescribeTorch(libtorch.describe(), *answer.mutable_torch()); }));
  if (trial.inquiry() != Trial::FEED_CHECKS) return answer;
  RETURN_IF_ERROR(
      Guarded(StatusCode::kFailedPrecondition, "testing the feed on " + trial.device(),
              [&] { CheckFeed(trial.device(), libtorch, *answer.mutable_feed_checks()); }));
  return answer;
}

}  // namespace feedbench::trainer_client
