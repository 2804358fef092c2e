#include "bench/analysis/delivery.h"

#include "common/text.h"
#include "common/units.h"

namespace feedbench {

Status CheckDelivery(const Result& result) {
  for (const Run& run : result.runs()) {
    // What a peer does wrong is a finding, and stands in its row.
    if (run.has_peer()) continue;
    const Audit& audit = run.audit();
    if (audit.missing() > 0 || audit.repeated() > 0) {
      return Error(StatusCode::kDataLoss, "the {} run lost {} and repeated {}", run.name(),
                   Counted(audit.missing(), "sample"), FormatCount(audit.repeated()));
    }
    if (audit.delivered() == 0 && !run.skipped().empty()) {
      return Error(StatusCode::kDataLoss, "every sample was bad, such as {}",
                   Printable(run.skipped(0)));
    }
    if (run.model().diverged()) {
      return Error(StatusCode::kDataLoss, "the {} run's ranks ended with different weights",
                   run.name());
    }
    const Audit& first = result.runs(0).audit();
    // Other counts of ranks make other batches, and an accuracy may be reached at another step.
    if (audit.has_digest() && first.has_digest() && audit.digest() != first.digest() &&
        result.command() == "run" &&
        !(run.model().has_accuracy() && audit.delivered() != first.delivered())) {
      return Error(StatusCode::kDataLoss,
                   "the {} and {} runs delivered different bytes\n"
                   "Check that both hosts have the same files and the same libjpeg.",
                   result.runs(0).name(), run.name());
    }
  }
  return {};
}

}  // namespace feedbench
