#include "trainer_client/trainer.h"

#include <algorithm>
#include <utility>

#include "common/machine.h"
#include "pipeline/dataset/open.h"
#include "pipeline/transform/transform.h"
#include "trainer_client/emulated_step.h"
#include "trainer_client/feed_stage.h"
#include "trainer_client/recorder.h"
#include "trainer_client/source/auditor.h"
#include "trainer_client/source/trial_source.h"
#include "trainer_client/warm_up.h"

namespace feedbench {
namespace {

// Batches can arrive in trains: as long as the prefetch if that limits them, or one on each of the
// connections that share a full link. So a window spans at least one of the first, and enough of
// the second that those on their way at either end make little difference.
bool MeasuredEnough(const Trial& trial, const Recorder& recorder, const WarmUp& warm_up) {
  constexpr double kLongestExtension = 20;
  constexpr uint64_t kSteadyTrains = 16;
  if (trial.duration_seconds() == 0 || recorder.steps() < std::max(warm_up.prefetch(), 2U))
    return false;
  const double elapsed = ToSeconds(recorder.elapsed());
  const auto limits = [&](Visit::Stage stage) {
    return recorder.StallSeconds(stage) > elapsed / 4;
  };
  const uint64_t train = uint64_t{warm_up.connections()} * trial.route().servers_size();
  const bool unsteady =
      (recorder.stored_bytes() < trial.least_stored_bytes() && limits(Visit::STORAGE)) ||
      (train > 1 && recorder.steps() < kSteadyTrains * train && limits(Visit::NETWORK));
  return elapsed >= (unsteady ? kLongestExtension : 1) * trial.duration_seconds();
}

// Asks each server again, for what it has used and for how far the clocks have drifted.
void AddServerFacts(const Route& route, const std::vector<ServerRecord>& servers,
                    Measurement& measurement) {
  for (int i = 0; i < std::ssize(servers); ++i) {
    *measurement.add_servers() = servers[i].use;
    measurement.set_connections(std::max(measurement.connections(), servers[i].connections));
    if (!servers[i].probe) continue;
    const ServerProbe& before = *servers[i].probe;
    ServerProbe after =
        servers[i].up ? ServerClient(route, route.servers(i)).Probe().value_or(before) : before;
    if (after.description.instance() != before.description.instance()) after = before;
    measurement.set_server_peak_resident_bytes(measurement.server_peak_resident_bytes() +
                                               after.description.peak_resident_bytes());
    const Duration drift = std::chrono::abs(after.clock_offset - before.clock_offset);
    const double error = ToSeconds(std::max(before.round_trip, after.round_trip) / 2 + drift);
    ClockSync& clock = *measurement.mutable_clock();
    if (error <= clock.error_bound_seconds()) continue;
    clock.set_round_trip_seconds(ToSeconds(std::min(before.round_trip, after.round_trip)));
    clock.set_error_bound_seconds(error);
  }
}

}  // namespace

Status Trainer::Run(const Trial& trial, std::optional<Measurement>& measurement) {
  steps_done_ = 0;
  const Instant began = Now();
  ASSIGN_OR_RETURN(const Transform transform,
                   Transform::Parse(trial.open().order().recipe().transform()));
  ASSIGN_OR_RETURN(const std::unique_ptr<Feed> feed,
                   OpenFeed(trial.device(), transform.normalization.value_or(Normalization())));
  ASSIGN_OR_RETURN(const Dataset* dataset, DatasetFor(trial));
  BufferPool host_buffers;
  ASSIGN_OR_RETURN(std::unique_ptr<TrialSource> source,
                   TrialSource::Create(trial, dataset, feed ? feed->ring() : host_buffers));
  const Duration setup = Now() - began;

  Measurement measured;
  Status status = Train(trial, *source, feed.get(), measured);
  if (!status.ok() && steps_done_ == 0) return status;
  measured.set_setup_seconds(ToSeconds(setup));
  measured.set_device(feed ? feed->device() : "none");
  measured.set_trainer_peak_resident_bytes(PeakResidentBytes());
  const std::vector<ServerRecord> servers = source->servers();
  source.reset();
  AddServerFacts(trial.route(), servers, measured);
  measurement = std::move(measured);
  return status;
}

Status Trainer::Train(const Trial& trial, TrialSource& source, Feed* feed,
                      Measurement& measurement) {
  const Order& order = trial.open().order();
  const Schedule schedule(std::max(trial.dataset().samples(), 1U), order.recipe());
  const bool audited = order.scope() == Order::WHOLE;
  const bool hashed = audited && order.steps().count() > 0;
  Auditor auditor(schedule);
  EmulatedStep step(FromSeconds(trial.step_seconds()));

  const Usage before = ProcessUsage();
  const Instant start = Now();
  WarmUp warm_up(trial, source.round_trip(), start);
  Recorder recorder(trial, audited ? &schedule : nullptr, source.round_trip() / 2, start,
                    before.cpu_seconds());
  FeedStage batches(source, feed, trial, hashed ? &schedule : nullptr);
  source.Grant(warm_up.prefetch());
  Status status;
  while (!MeasuredEnough(trial, recorder, warm_up)) {
    const Instant asked = Now();
    const FeedStage::Outcome next = batches.Next();
    status = next.status();
    if (!status.ok()) recorder.GiveUp(asked, Now());
    if (!status.ok() || !*next) break;
    const UsableBatch& batch = **next;
    const Instant usable = Now();
    source.Grant(warm_up.Take(usable, batch.header));
    if (!warm_up.over()) source.Widen(warm_up.connections());
    // Within the step's time, as a trainer's own bookkeeping overlaps its accelerator's work.
    if (audited) auditor.Add(batch.header, batch.hash);
    step.Run(usable);
    recorder.Add(batch.header, {asked, usable, Now()});
    if (warm_up.over() && !recorder.measuring()) {
      recorder.OpenWindow(ProcessUsage().cpu_seconds());
      announce_(Report::WINDOW_OPENED, recorder.opened_at());
    }
    ++steps_done_;
  }
  if (recorder.measuring()) announce_(Report::WINDOW_CLOSED, Now());

  measurement = recorder.Finish(ProcessUsage().cpu_seconds());
  measurement.set_prefetch(warm_up.prefetch());
  // The steps that a failure kept from coming are not lost samples.
  if (audited) *measurement.mutable_audit() = auditor.Finish(status.ok() ? order.steps() : Steps());
  return status;
}

StatusOr<const Dataset*> Trainer::DatasetFor(const Trial& trial) {
  if (trial.has_route() || trial.open().order().scope() == Order::BLANK) return nullptr;
  if (!dataset_ || dataset_->summary.fingerprint() != trial.dataset().fingerprint()) {
    ASSIGN_OR_RETURN(dataset_, OpenDataset(trial.data(), Progress()));
  }
  if (dataset_->summary.fingerprint() == trial.dataset().fingerprint()) return &*dataset_;
  return Error(StatusCode::kAborted, "the dataset at {} changed after it was indexed",
               trial.data().data());
}

}  // namespace feedbench
