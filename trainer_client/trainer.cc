#include "trainer_client/trainer.h"

#include <algorithm>
#include <utility>

#include "common/machine.h"
#include "pipeline/dataset/open.h"
#include "pipeline/transform/transform.h"
#include "trainer_client/auditor.h"
#include "trainer_client/emulated_step.h"
#include "trainer_client/feed_stage.h"
#include "trainer_client/recorder.h"
#include "trainer_client/source/trial_source.h"
#include "trainer_client/warm_up.h"

namespace feedbench {
namespace {

// Batches can arrive in trains as long as the prefetch, so a window spans at least one.
bool MeasuredEnough(const Trial& trial, const Recorder& recorder, uint32_t prefetch) {
  constexpr double kLongestExtension = 20;
  if (trial.duration_seconds() == 0 || recorder.steps() < std::max(prefetch, 2U)) return false;
  const double elapsed = ToSeconds(recorder.elapsed());
  const bool unsteady = recorder.stored_bytes() < trial.least_stored_bytes() &&
                        recorder.StallSeconds(Visit::STORAGE) > elapsed / 4;
  return elapsed >= (unsteady ? kLongestExtension : 1) * trial.duration_seconds();
}

// The training loop.
StatusOr<Measurement> Train(const Trial& trial, TrialSource& source, Feed* feed,
                            std::atomic<uint64_t>& steps_done) {
  const Order& order = trial.open().order();
  const Schedule schedule(std::max(trial.dataset().samples(), 1U), order.recipe());
  const bool audited = order.scope() == Order::WHOLE;
  const bool hashed = audited && order.steps().count() > 0;
  const Duration round_trip = source.server().value_or(ServerProbe{}).round_trip;
  Auditor auditor(schedule);
  EmulatedStep step(FromSeconds(trial.step_seconds()));

  const Usage before = ProcessUsage();
  const Instant start = Now();
  WarmUp warm_up(trial, round_trip, start);
  Recorder recorder(trial, audited ? &schedule : nullptr, round_trip / 2, start,
                    before.cpu_seconds());
  FeedStage batches(source, feed, trial, hashed ? &schedule : nullptr);
  source.Grant(warm_up.prefetch());
  while (!MeasuredEnough(trial, recorder, warm_up.prefetch())) {
    const Instant asked = Now();
    ASSIGN_OR_RETURN(const std::optional<UsableBatch> batch, batches.Next());
    if (!batch) break;
    const Instant usable = Now();
    source.Grant(warm_up.Take(usable, batch->header.payload_bytes()));
    // Within the step's time, as a trainer's own bookkeeping overlaps its accelerator's work.
    if (audited) auditor.Add(batch->header, batch->hash);
    step.Run(usable);
    recorder.Add(batch->header, {asked, usable, Now()});
    if (warm_up.over() && !recorder.measuring()) recorder.OpenWindow(ProcessUsage().cpu_seconds());
    ++steps_done;
  }

  Measurement measurement = recorder.Finish(ProcessUsage().cpu_seconds());

  measurement.set_prefetch(warm_up.prefetch());
  if (audited) *measurement.mutable_audit() = auditor.Finish(order.steps());
  return measurement;
}

// Asks the server again, for what it has used and for how far the clocks have drifted.
Status AddServerFacts(const Route& route, const ServerProbe& before, Measurement& measurement) {
  ASSIGN_OR_RETURN(const ServerProbe after, ProbeServer(route.address()));
  measurement.set_server_peak_resident_bytes(after.description.peak_resident_bytes());
  const Duration drift = std::chrono::abs(after.clock_offset - before.clock_offset);
  ClockSync& clock = *measurement.mutable_clock();
  clock.set_round_trip_seconds(ToSeconds(std::min(before.round_trip, after.round_trip)));
  clock.set_error_bound_seconds(
      ToSeconds(std::max(before.round_trip, after.round_trip) / 2 + drift));
  return {};
}

}  // namespace

StatusOr<Measurement> Trainer::Run(const Trial& trial) {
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

  ASSIGN_OR_RETURN(Measurement measurement, Train(trial, *source, feed.get(), steps_done_));
  measurement.set_setup_seconds(ToSeconds(setup));
  measurement.set_device(feed ? feed->device() : "none");
  measurement.set_trainer_peak_resident_bytes(PeakResidentBytes());
  const std::optional<ServerProbe> server = source->server();
  source.reset();
  if (server) RETURN_IF_ERROR(AddServerFacts(trial.route(), *server, measurement));
  return measurement;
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
