#include <algorithm>

#include <fmt/core.h>

#include "bench/commands/storage/storage.h"
#include "bench/model/warnings.h"
#include "bench/result/hosts.h"
#include "bench/result/run.h"
#include "bench/result/verdict.h"
#include "common/units.h"

namespace feedbench::bench::storage {
namespace {

constexpr double kCloseToBest = 0.9;

std::vector<const Run*> OfSameSize(const Run& run, const Result& result) {
  std::vector<const Run*> runs;
  for (const Run& other : result.runs()) {
    if (other.point().read_bytes() == run.point().read_bytes()) runs.push_back(&other);
  }
  return runs;
}

// For each size of read, the run of the least concurrency that comes close to the best rate.
std::vector<const Run*> Knees(const Result& result) {
  std::vector<const Run*> knees;
  for (const Run& run : result.runs()) {
    if (!knees.empty() && knees.back()->point().read_bytes() == run.point().read_bytes()) continue;
    const auto close = [&](const Run* other) {
      return ByteRate(run) >= kCloseToBest * ByteRate(*other);
    };
    if (std::ranges::all_of(OfSameSize(run, result), close)) knees.push_back(&run);
  }
  return knees;
}

Sentences StorageSentences(const Result& result) {
  Sentences sentences;
  for (const Run* knee : Knees(result)) {
    const std::string reads = fmt::format(
        "{} in flight{}", knee->point().concurrency(),
        knee->has_job() ? fmt::format(" in each of {} ranks", knee->job().ranks_size()) : "");
    const char* format = knee->point().saturates()
                             ? "Reads of {0} saturate the store at {2}/s, with {1}."
                         : OfSameSize(*knee, result).size() == 1
                             ? "Reads of {0} give {2}/s, and were tried only with {1}."
                             : "Reads of {0} give {2}/s with {1}, and are still getting faster. "
                               "Try a higher --concurrency.";
    sentences.push_back(fmt::format(fmt::runtime(format), FormatBytes(MeanRead(*knee)), reads,
                                    FormatBytes(ByteRate(*knee))));
  }
  return sentences;
}

Evidence BusyClient(const Run& run, const Result& result) {
  constexpr double kBusyShare = 0.85;
  if (BusyCores(run, run.trainer()) < kBusyShare * TrainerCores(result)) return std::nullopt;
  return "reading kept this host's cores busy, so they may be the limit and not the store";
}

}  // namespace

void Judge(Result& result) {
  const std::vector<const Run*> knees = Knees(result);
  for (Run& run : *result.mutable_runs()) {
    run.mutable_point()->set_saturates(std::ranges::count(knees, &run) > 0 &&
                                       OfSameSize(run, result).back() != &run);
  }
  SetVerdict(StorageSentences, result);
  std::vector<WarningRule> rules =
      SharedRules(/*except=*/{"too_short", "short_batches", "no_faults"});
  rules.push_back({"busy_client", BusyClient, "Use more cores, or larger reads."});
  AddWarnings(rules, result, knees);
}

}  // namespace feedbench::bench::storage
