#include "bench/analysis/saturation.h"

#include <algorithm>
#include <map>

#include <fmt/core.h>

#include "bench/analysis/range.h"
#include "common/units.h"

namespace feedbench {
namespace {

constexpr double kCloseToBest = 0.9;

std::vector<const Run*> OfSameSize(const Run& run, const Result& result) {
  std::vector<const Run*> runs;
  for (const Run& other : result.runs()) {
    if (other.point().read_bytes() == run.point().read_bytes()) runs.push_back(&other);
  }
  return runs;
}

}  // namespace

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

void MarkSaturation(Result& result) {
  const std::vector<const Run*> knees = Knees(result);
  for (Run& run : *result.mutable_runs()) {
    run.mutable_point()->set_saturates(std::ranges::count(knees, &run) > 0 &&
                                       OfSameSize(run, result).back() != &run);
  }
}

std::vector<std::string> StorageSentences(const Result& result) {
  std::vector<std::string> sentences;
  for (const Run* knee : Knees(result)) {
    const bool alone = OfSameSize(*knee, result).size() == 1;
    sentences.push_back(fmt::format(
        "Reads of {} {} at a concurrency of {}{}, with {}/s{}.", FormatBytes(MeanRead(*knee)),
        knee->point().saturates() ? "saturate the store"
        : alone                   ? "were tried only"
                                  : "are still getting faster",
        knee->point().concurrency(),
        knee->has_job() ? fmt::format(" in each of {} clients", knee->job().ranks_size()) : "",
        FormatBytes(ByteRate(*knee)),
        knee->point().saturates() || alone ? "" : "; try a higher --concurrency"));
  }
  return sentences;
}

}  // namespace feedbench
