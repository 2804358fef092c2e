#include "trainer_client/timeline_recorder.h"

#include "common/machine.h"
#include "common/stage_kind.h"

namespace feedbench::trainer_client {
namespace {

constexpr int kMostMoments = 128;
constexpr int kShownBatches = 16;
constexpr int kMostTracedBatches = 500'000;

}  // namespace

void TimelineRecorder::Add(const BatchHeader& header, const Turn& turn, bool measuring) {
  if (turn.stepped >= next_moment_) AddMoment(header, turn.stepped);
  if (measuring && kept_.timeline_size() < kShownBatches)
    *kept_.add_timeline() = TimelineOf(header, turn);
  if (traced_ && kept_.trace_size() < kMostTracedBatches)
    *kept_.add_trace() = TimelineOf(header, turn);
}

void TimelineRecorder::MoveInto(Measurement& measurement) {
  measurement.set_start_ns(ToNanos(start_));
  measurement.mutable_usage()->Swap(kept_.mutable_usage());
  measurement.mutable_timeline()->Swap(kept_.mutable_timeline());
  measurement.mutable_trace()->Swap(kept_.mutable_trace());
}

void TimelineRecorder::AddMoment(const BatchHeader& header, Instant now) {
  auto& usage = *kept_.mutable_usage();
  if (usage.size() == kMostMoments) {
    for (int i = 1; i < kMostMoments / 2; ++i) usage.SwapElements(i, 2 * i);
    usage.DeleteSubrange(kMostMoments / 2, kMostMoments / 2);
    interval_ *= 2;
  }
  next_moment_ = now + interval_;
  Moment& moment = *usage.Add();
  moment.set_seconds(ToSeconds(now - start_));
  moment.set_trainer_cpu_seconds(ProcessUsage().cpu_seconds());
  moment.set_trainer_resident_bytes(static_cast<double>(ResidentBytes()));
  if (header.server_resident_bytes() == 0) return;
  moment.set_server_cpu_seconds(header.server_cpu_seconds());
  moment.set_server_resident_bytes(static_cast<double>(header.server_resident_bytes()));
}

BatchTimeline TimelineRecorder::TimelineOf(const BatchHeader& header, const Turn& turn) const {
  BatchTimeline timeline;
  timeline.set_step(static_cast<double>(header.step()));
  timeline.set_server(header.server());
  const auto add = [&](Stage::Kind name, Instant began, Instant ended) {
    BatchTimeline::Span& span = *timeline.add_spans();
    span.set_name(name);
    span.set_began_seconds(ToSeconds(began - start_));
    span.set_ended_seconds(ToSeconds(std::max(began, ended) - start_));
  };
  for (const StageSpan& stage : header.stage_spans()) {
    add(KindOf(stage.stage()), FromNanos(stage.began_ns()), FromNanos(stage.ended_ns()));
  }
  add(Stage::stall, turn.asked, turn.usable);
  const Instant computed = turn.stepped - turn.waited - turn.communication;
  if (turn.work > Duration()) add(Stage::step, turn.usable, computed);
  if (computed < turn.stepped) add(Stage::ranks, computed, turn.stepped);
  return timeline;
}

}  // namespace feedbench::trainer_client
