#include "bench/result/verdict.h"

#include <algorithm>

#include "bench/result/delivery.h"
#include "bench/result/run.h"
#include "common/text.h"
#include "common/units.h"

namespace feedbench::bench {

std::string JoinSentences(Sentences sentences) {
  std::erase(sentences, "");
  return Join(sentences, " ");
}

void SetVerdict(Sentences (*sentences)(const Result&), Result& result) {
  const auto has_figures = [](const Run& run) {
    return run.has_samples_per_second() || run.model().has_accuracy();
  };
  if (const Status delivery = CheckDelivery(result); !delivery.ok()) {
    result.set_verdict(
        fmt::format("There is no verdict, because {}.", FirstLine(Message(delivery))));
  } else if (std::ranges::none_of(result.runs(), has_figures)) {
    result.set_verdict("The runs were too short to measure.");
  } else {
    result.set_verdict(
        (result.partial() ? "Measuring ended early, so this result is partial. " : "") +
        JoinSentences(sentences(result)));
  }
}

std::string FaultSentence(const Run& run) {
  if (run.faults().empty()) return "";
  const double stall =
      std::ranges::max(run.faults(), {}, &FaultEffect::stall_seconds).stall_seconds();
  const auto recovered = std::ranges::count_if(run.faults(), &FaultEffect::has_recovery_seconds);
  const double slowest =
      std::ranges::max(run.faults(), {}, &FaultEffect::recovery_seconds).recovery_seconds();
  const std::string recovery =
      recovered < run.faults_size()
          ? fmt::format("after {} of them the rate had not recovered by the next fault or the end",
                        run.faults_size() - recovered)
      : slowest > 0 ? "the rate took up to " + FormatSeconds(slowest) + " to recover"
                    : "the rate did not fall";
  return fmt::format("Under {} in {}, the longest wait for a batch was {}, and {}.",
                     Counted(run.faults_size(), "emulated fault"), Phrase(run),
                     FormatSeconds(stall), recovery);
}

Warning MakeWarning(std::string_view code, std::string_view evidence, std::string_view remedy) {
  Warning warning;
  warning.set_code(std::string(code));
  warning.set_evidence(std::string(evidence));
  warning.set_remedy(std::string(remedy));
  return warning;
}

void MergeWarnings(const Result& from, Result& to) {
  for (const Warning& warning : from.warnings()) {
    if (std::ranges::count(to.warnings(), warning.code(), &Warning::code) == 0)
      *to.add_warnings() = warning;
  }
}

}  // namespace feedbench::bench
