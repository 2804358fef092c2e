#include "bench/result/input_warnings.h"

#include <algorithm>
#include <array>

#include "bench/result/non_finite.h"
#include "bench/result/verdict.h"
#include "common/text.h"

namespace feedbench::bench {
namespace {

// Noise is not among these, because the repeats show it. A busy host slows all repeats alike.
constexpr auto kDisturbances = std::to_array<std::string_view>(
    {"other_load", "lost_server", "link_emulator_limit", "unoptimized_build", kNotANumberWarning});
// These matter only where storage was the limit.
constexpr auto kStoreDisturbances = std::to_array<std::string_view>({"store_retries", "not_cold"});

}  // namespace

std::vector<Warning> InputWarnings(const Result& input, std::string_view name) {
  std::vector<Warning> warnings(input.warnings().begin(), input.warnings().end());
  if (input.partial()) {
    warnings.push_back(
        MakeWarning("partial", "measuring ended before all repeats were done", "Measure again."));
  }
  for (Warning& warning : warnings) {
    warning.set_evidence(fmt::format("in {}, {}", name, Printable(warning.evidence())));
    warning.set_remedy(Printable(warning.remedy()));
  }
  return warnings;
}

bool DisturbsRates(const Warning& warning, const Result& result) {
  const auto by_storage = [](const Run& run) {
    return run.has_point() || run.bottleneck() == Stage::storage;
  };
  return std::ranges::count(kDisturbances, warning.code()) > 0 ||
         (std::ranges::count(kStoreDisturbances, warning.code()) > 0 &&
          std::ranges::any_of(result.runs(), by_storage));
}

}  // namespace feedbench::bench
