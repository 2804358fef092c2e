#include <algorithm>
#include <functional>
#include <thread>
#include <utility>

#include "bench/experiment/crowd.h"
#include "bench/experiment/experiment.h"
#include "bench/experiment/testbed.h"
#include "common/interrupt.h"
#include "common/units.h"

namespace feedbench {
namespace {

using std::chrono::milliseconds;

constexpr Duration kTick = milliseconds(20);
constexpr Duration kLongestWarmUp = std::chrono::seconds(60);
// A window goes on, for up to so many times the duration, until each client has had enough batches
// for its rate to mean something.
constexpr uint64_t kEnoughBatches = 8;
constexpr double kLongestExtension = 10;
constexpr double kSoakPoints = 60;
constexpr Duration kShortestInterval = milliseconds(250);
// Other users' streams may have begun meanwhile, and those do not end.
constexpr Duration kLongestPause = std::chrono::seconds(5);

// One repeat of one count of clients.
class Round {
 public:
  Round(const Scenario& scenario, Testbed& testbed, const std::vector<Trial>& trials,
        std::function<void(std::string_view)> show)
      : scenario_(scenario),
        testbed_(testbed),
        trial_(trials.front()),
        show_(std::move(show)),
        crowd_(trials, scenario.arrival_rate()) {}

  // If it is interrupted, `measured` has what came before.
  Status Run(std::optional<CrowdMeasurement>& measured) {
    if (!scenario_.has_epochs()) {
      crowd_.Start();
      RETURN_IF_ERROR(WarmUp());
    }
    Window window{.opened = testbed_.LookAtEverything()};
    opened_ = crowd_.OpenWindow();
    testbed_.ScheduleFaults(opened_);
    if (scenario_.has_epochs()) crowd_.Start();
    Status status = Measure();
    measured = crowd_.CloseWindow();
    testbed_.CancelFaults();
    window.closed = testbed_.LookAtEverything();
    measured->window = std::move(window);
    measured->points = std::move(points_);
    return status;
  }

 private:
  Status WarmUp() {
    const Instant began = Now();
    const Instant earliest =
        began + FromSeconds(trial_.warm_up_seconds() + 10 * trial_.route().round_trip_seconds());
    // On a schedule nothing piles up at the start.
    const uint64_t batches = scenario_.has_arrival_rate() ? 1 : trial_.prefetch() + 1;
    while (Now() < earliest ||
           (crowd_.state().fewest_batches < batches && Now() < began + kLongestWarmUp)) {
      show_("warming up");
      std::this_thread::sleep_for(kTick);
      RETURN_IF_ERROR(CheckInterrupt());
    }
    return {};
  }

  Status Measure() {
    const Duration interval =
        std::max(FromSeconds(trial_.duration_seconds() / kSoakPoints), kShortestInterval);
    for (Crowd::State state = crowd_.state(); !Done(state); state = crowd_.state()) {
      show_(FormatSeconds(ToSeconds(Now() - opened_)));
      if (Now() >= opened_ + (std::ssize(points_) + 1) * interval) AddPoint(state.samples);
      std::this_thread::sleep_for(kTick);
      RETURN_IF_ERROR(CheckInterrupt());
    }
    return {};
  }

  bool Done(const Crowd::State& state) const {
    if (state.active == 0 || scenario_.has_epochs()) return state.active == 0;
    const bool few = state.fewest_batches < kEnoughBatches && !scenario_.has_soak_seconds();
    return ToSeconds(Now() - opened_) >= (few ? kLongestExtension : 1) * trial_.duration_seconds();
  }

  void AddPoint(uint64_t samples) {
    const double last = points_.empty() ? 0 : points_.back().seconds();
    const double seconds = ToSeconds(Now() - opened_);
    Drift::Point& point = points_.emplace_back();
    point.set_seconds(seconds);
    point.set_samples_per_second(static_cast<double>(samples - std::exchange(samples_, samples)) /
                                 (seconds - last));
    if (const std::optional<double> bytes = ResidentBytes(testbed_.LookAtEverything()))
      point.set_resident_bytes(*bytes);
  }

  const Scenario& scenario_;
  Testbed& testbed_;
  const Trial trial_;
  const std::function<void(std::string_view)> show_;
  Instant opened_;
  std::vector<Drift::Point> points_;
  uint64_t samples_ = 0;
  Crowd crowd_;
};

// A failure that befalls every client is the command's, and not a finding.
Status CommonFailure(const CrowdMeasurement& measured) {
  const auto failed = [](const ClientMeasurement& client) { return !client.failure.ok(); };
  return std::ranges::all_of(measured.clients, failed) ? measured.clients.front().failure
                                                       : Status();
}

uint32_t Streams(const Testbed& testbed) {
  uint32_t streams = 0;
  for (const ServerDescription& server : testbed.LookAtEverything().servers)
    streams += server.streams();
  return streams;
}

// For the servers to let go of the last crowd, whose places the next would otherwise be refused.
void AwaitStreams(const Testbed& testbed, uint32_t most) {
  const Instant deadline = Now() + kLongestPause;
  while (Streams(testbed) > most && Now() < deadline) std::this_thread::sleep_for(kTick);
}

}  // namespace

Status StressServers(Scenario scenario, const Occasion& occasion, Result& result) {
  const Progress progress;
  ASSIGN_OR_RETURN(const std::unique_ptr<Testbed> testbed, Testbed::ForData(scenario, progress));
  const Site& site = testbed->site();
  BeginResult("stress", occasion.job, result);
  *result.mutable_scenario() = scenario;
  *result.mutable_dataset() = site.dataset;
  for (const ServerDescription& server : site.servers) *result.add_hosts() = server.host();

  const size_t counts = scenario.clients_size();
  const size_t rounds = counts * scenario.repeats();
  std::vector<std::vector<CrowdMeasurement>> measured(counts);
  const uint32_t strangers = rounds > 1 ? Streams(*testbed) : 0;
  Status status;
  for (size_t round = 0, epoch = 0; status.ok() && round < rounds; ++round) {
    const size_t place = BackAndForth(round, counts);
    const uint32_t clients = scenario.clients(static_cast<int>(place));
    const auto show = [&](std::string_view doing) {
      if (!progress.Due()) return;
      progress.Show(fmt::format("{}, {}", Counted(clients, "client"), doing),
                    static_cast<double>(round) / static_cast<double>(rounds));
    };
    if (round > 0) AwaitStreams(*testbed, strangers);
    std::optional<CrowdMeasurement> one;
    status = Round(scenario, *testbed, StressTrials(scenario, site, clients, epoch), show).Run(one);
    epoch += clients;
    if (one && status.ok())
      status = Annotate(testbed->Explain(CommonFailure(*one)), Counted(clients, "client"));
    // One that every client failed in would pass for a limit of the servers, unless it stands
    // alone.
    if (one && one->batches > 0 &&
        (status.ok() || (measured[place].empty() && (round == 0 || absl::IsCancelled(status)))))
      measured[place].push_back(*std::move(one));
  }
  result.set_partial(!status.ok());
  for (const std::vector<CrowdMeasurement>& repeats : measured) {
    if (!repeats.empty()) *result.add_runs() = SummarizeCrowd(repeats, result);
  }
  return status;
}

}  // namespace feedbench
