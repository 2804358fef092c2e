#include "bench/analysis/peers.h"

#include <algorithm>
#include <functional>
#include <set>
#include <tuple>

#include "bench/analysis/bottleneck.h"
#include "bench/analysis/range.h"
#include "bench/analysis/warnings.h"
#include "common/text.h"
#include "common/units.h"

namespace feedbench {
namespace {

// Rounding, and another build of libjpeg, stay under this. A resize without antialiasing does not.
constexpr double kSamePixelsDistance = 1;

using RunTest = std::function<bool(const Run&)>;

const Run* FastestRival(const Run& ours, const Result& result, const RunTest& admits) {
  const Run* fastest = nullptr;
  for (const Run& run : result.runs()) {
    const bool rival = run.has_peer() && run.peer().loader() != kPythonClient &&
                       std::ranges::equal(run.settings(), ours.settings()) && admits(run);
    if (rival && SampleRate(run) > (fastest != nullptr ? SampleRate(*fastest) : 0)) fastest = &run;
  }
  return fastest;
}

// Over every point that has both ours and such a peer.
std::string Against(const Result& result, const RunTest& admits, std::string_view which) {
  std::vector<std::tuple<double, const Run*, const Run*>> leads;
  for (const Run& run : result.runs()) {
    const Run* rival = FastestRival(run, result, admits);
    if (OursBeside(run, result) == &run && rival != nullptr)
      leads.emplace_back(SampleRate(run) / SampleRate(*rival), &run, rival);
  }
  if (leads.empty()) return "";
  const auto [least, ours, rival] = std::ranges::min(leads);
  const std::string noise = NoiseRemark(ours->samples_per_second(), rival->samples_per_second());
  if (ours->settings().empty()) {
    return fmt::format("Our {} run has {:.2f} times the rate of {}, the fastest peer {}{}.",
                       ours->name(), least, rival->name(), which, noise);
  }
  return fmt::format(
      "Over {}, ours has {:.2f} to {:.2f} times the rate of the fastest peer {}; the least is "
      "against {}{}.",
      Counted(static_cast<double>(leads.size()), "point"), least,
      std::get<0>(std::ranges::max(leads)), which, rival->name(), noise);
}

std::string Naming(const Result& result, const RunTest& holds, std::string_view what) {
  std::set<std::string> names;
  for (const Run& run : result.runs()) {
    if (run.has_peer() && holds(run)) names.insert(run.peer().loader());
  }
  if (names.empty()) return "";
  return fmt::format("{}: {}.", what, JoinWords(std::vector(names.begin(), names.end()), "and"));
}

}  // namespace

Run SummarizePeer(const Observations& observed, const Run& row, const Scenario& scenario,
                  const DatasetSummary& dataset, const Host& host) {
  if (observed.together.empty()) return row;
  Run run = Summarize(observed, scenario, dataset, host);
  run.MergeFrom(row);
  run.mutable_trainer()->set_workers(scenario.has_peer_workers() ? scenario.peer_workers()
                                                                 : scenario.workers());
  // Of what a loader of ours would report, only these can be seen from outside.
  Reading seen;
  seen.set_cache_state("unknown");
  seen.set_read_bytes(run.reading().read_bytes());
  if (dataset.store() == "file") {
    for (const Measurement& repeat : observed.together)
      seen.set_device_bytes(seen.device_bytes() +
                            static_cast<double>(repeat.traffic().device_bytes()));
  }
  if (run.reading().has_first_pass_samples_per_second())
    seen.set_first_pass_samples_per_second(run.reading().first_pass_samples_per_second());
  if (run.reading().has_later_passes_samples_per_second())
    seen.set_later_passes_samples_per_second(run.reading().later_passes_samples_per_second());
  *run.mutable_reading() = seen;
  return run;
}

bool DoesOtherWork(const Run& run) {
  return run.peer().has_cheaper() || run.peer().pixels().mean() > kSamePixelsDistance;
}

bool DeliversWrongly(const Run& run) {
  return run.audit().missing() > 0 || run.audit().repeated() > 0 || run.peer().wrong_labels() > 0 ||
         run.peer().wrong_shapes() > 0;
}

const Run* OursBeside(const Run& run, const Result& result) {
  const auto ours = std::ranges::find_if(result.runs(), [&](const Run& other) {
    return !other.has_peer() && SampleRate(other) > 0 &&
           std::ranges::equal(other.settings(), run.settings());
  });
  return ours != result.runs().end() ? &*ours : nullptr;
}

std::vector<std::string> PeerSentences(const Result& result) {
  const auto same = [](const Run& run) { return run.peer().has_pixels() && !DoesOtherWork(run); };
  const auto unchecked = [&](const Run& run) { return !same(run) && !DoesOtherWork(run); };
  const auto brief = [](const Run& run) { return run.has_audit() && !MeasuredLongEnough(run); };
  const auto unsupported = [](const Run& run) { return run.peer().has_unsupported(); };
  return {Against(result, same, "that makes the same pixels"),
          Against(result, DoesOtherWork, "that does other work"),
          Against(result, unchecked, "whose pixels are unchecked"),
          std::ranges::any_of(result.runs(), KeepsUpWithStep) ? "The step caps the rates." : "",
          Naming(result, DeliversWrongly, "Wrong samples came from"),
          Naming(result, brief, "Measured for under 10 batches or half a second"),
          Naming(result, &Run::has_failure, "Failed"),
          Naming(result, unsupported, "Not measured")};
}

}  // namespace feedbench
