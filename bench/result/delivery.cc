#include "bench/result/delivery.h"

#include "bench/result/run.h"
#include "common/text.h"
#include "common/units.h"

namespace feedbench::bench {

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
  }
  const Run* local = FindRun(result, "local");
  const Run* remote = FindRun(result, "remote");
  if (local == nullptr || remote == nullptr || !local->audit().has_digest() ||
      !remote->audit().has_digest() || local->audit().digest() == remote->audit().digest())
    return {};
  // An accuracy may be reached at another step.
  if (remote->model().has_accuracy() && local->audit().delivered() != remote->audit().delivered())
    return {};
  return Error(StatusCode::kDataLoss,
               "the local and remote runs delivered different bytes\n"
               "Check that both hosts have the same files and the same libjpeg.");
}

}  // namespace feedbench::bench
