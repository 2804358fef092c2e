#include "bench/commands/stress/client_group.h"

#include <algorithm>
#include <deque>
#include <thread>

#include "bench/commands/stress/arrival_schedule.h"
#include "common/histogram.h"
#include "common/machine.h"
#include "trainer_client/source/auditor.h"
#include "trainer_client/source/trial_source.h"

namespace feedbench::bench::stress {
namespace {

constexpr std::chrono::seconds kLongestWaitForArrival(1);
constexpr uint64_t kThreadsOfAClient = 5;

}  // namespace

class ClientGroup::Client {
 public:
  // `phase` spreads the clients' schedules over the interval between two requests.
  Client(ClientGroup& group, const Trial& trial, double phase)
      : group_(group),
        trial_(trial),
        schedule_(trial.dataset().samples(), trial.open().order().recipe()),
        auditor_(schedule_),
        arrivals_(group.arrival_rate_, phase, Now()) {}

  void Start() {
    const Status started = StartingThreads([this] {
      thread_ = std::jthread([this](const std::stop_token& stop) {
        End(StartingThreads([&] { return Load(stop); }));
      });
      return Status();
    });
    if (!started.ok()) End(started);
  }

  void Stop() { thread_.request_stop(); }

  // The rest need the group's mutex.

  bool active() const { return !end_; }
  uint64_t batches() const { return batches_; }

  // Requests that fell behind during warm-up are forgiven.
  void BeginPeriod(Instant now) {
    batches_ = samples_ = 0;
    counted_from_ = last_arrival_.value_or(now);
    arrivals_.BeginPeriod(now);
  }

  void EndPeriod(Instant now, GroupMeasurement& measured) {
    const Steps& steps = trial_.open().order().steps();
    ClientMeasurement& mine = measured.clients.emplace_back();
    mine.failure = end_.value_or(Status());
    mine.audit = auditor_.Finish(end_ && end_->ok() ? steps : Steps());
    for (const trainer_client::ServerRecord& server :
         source_ != nullptr ? source_->servers() : servers_) {
      mine.servers.push_back(server.use);
      mine.connections = std::max(mine.connections, server.connections);
    }
    DropBacklog(arrivals_.DueInPeriod(now), measured);
    if (batches_ > 0) {
      // A wait at the end counts as far as it is longer than usual.
      const Duration span = *last_arrival_ - counted_from_;
      const Duration overdue =
          end_ ? Duration() : now - *last_arrival_ - span / static_cast<int64_t>(batches_);
      mine.samples_per_second =
          static_cast<double>(samples_) / ToSeconds(span + std::max(overdue, Duration()));
    }
    if (end_) return;
    if (!due_.empty()) group_.faults_.Add(WaitingSince(), now, 0);
    for (const Instant due : due_) RecordLatency(due, now);
    for (ArrivalSchedule unasked = arrivals_; unasked.Next(now) < now; unasked.Advance())
      RecordLatency(unasked.Next(now), now);
  }

 private:
  Status Load(const std::stop_token& stop) {
    BufferPool buffers;
    ASSIGN_OR_RETURN(
        const std::unique_ptr<trainer_client::TrialSource> source,
        trainer_client::TrialSource::Create(trial_, nullptr, buffers, stop, &group_.known_));
    const std::stop_callback cancel(stop, [&source] { source->Cancel(); });
    const std::jthread asker([this, &source](const std::stop_token& done) { Ask(*source, done); });
    Attach(source.get());
    Status status = ReceiveAll(*source);
    Attach(nullptr);
    return status;
  }

  void Attach(trainer_client::TrialSource* source) {
    const std::scoped_lock lock(group_.mutex_);
    if (source_ != nullptr) servers_ = source_->servers();
    source_ = source;
  }

  void Ask(trainer_client::TrialSource& source, const std::stop_token& stop) {
    std::unique_lock lock(group_.mutex_);
    arrivals_.SkipTo(Now());
    while (has_room_.wait(lock, stop, [this] { return due_.size() < trial_.prefetch(); }) &&
           !stop.stop_requested()) {
      const Instant now = Now();
      const Instant due = arrivals_.Next(now);
      if (due > now) {
        has_room_.wait_until(lock, stop, due, [] { return false; });
        continue;
      }
      due_.push_back(due);
      arrivals_.Advance();
      source.Grant(1);
    }
  }

  Status ReceiveAll(trainer_client::TrialSource& source) {
    const BatchSpec& spec = trial_.open().order();
    while (true) {
      ASSIGN_OR_RETURN(const std::optional<pipeline::Batch> batch, source.Next());
      if (!batch) return {};
      const uint64_t hash = spec.steps().count() == 0
                                ? 0
                                : pipeline::HashBatch(*batch, schedule_, spec.recipe().rank());
      const std::scoped_lock lock(group_.mutex_);
      if (group_.closed_) return absl::CancelledError();
      auditor_.Add(batch->header).IgnoreError();
      auditor_.AddHash(hash);
      Count(batch->header, Now());
    }
  }

  void Count(const BatchHeader& header, Instant now) {
    GroupMeasurement& measured = group_.measured_;
    if (group_.opened_) {
      group_.faults_.Add(WaitingSince(), now, header.sample_ids_size());
      RecordLatency(due_.front(), now);
      ++measured.batches;
      measured.payload_bytes += header.payload_bytes();
    }
    measured.samples += header.sample_ids_size();
    measured.stored_bytes += header.stored_bytes();
    Merge(header.traffic(), measured.traffic);
    ++batches_;
    samples_ += header.sample_ids_size();
    group_.last_arrival_ = last_arrival_ = now;
    due_.pop_front();
    has_room_.notify_one();
    group_.arrived_.notify_one();
  }

  // Catching up on what warm-up left is not throughput: no more counts than was scheduled.
  void DropBacklog(uint64_t scheduled, GroupMeasurement& measured) {
    if (batches_ <= scheduled) return;
    const uint64_t excess = batches_ - scheduled;
    const uint64_t samples = samples_ * excess / batches_;
    measured.payload_bytes -=
        measured.payload_bytes / std::max<uint64_t>(measured.samples, 1) * samples;
    measured.samples -= samples;
    measured.batches -= excess;
    samples_ -= samples;
    batches_ = scheduled;
  }

  Instant WaitingSince() const { return std::max(due_.front(), last_arrival_.value_or(Instant())); }

  // One from before the period would bring warm-up's delays into it.
  void RecordLatency(Instant due, Instant now) const {
    if (due >= *group_.opened_) Record(now - due, group_.measured_.latency);
  }

  void End(const Status& status) {
    const std::scoped_lock lock(group_.mutex_);
    end_ = status;
  }

  ClientGroup& group_;
  const Trial trial_;
  const pipeline::Schedule schedule_;
  trainer_client::Auditor auditor_;

  std::condition_variable_any has_room_;
  ArrivalSchedule arrivals_;
  // Of the batches that it has asked for and not had.
  std::deque<Instant> due_;
  std::optional<Instant> last_arrival_;
  // These three are of the period.
  Instant counted_from_;
  uint64_t batches_ = 0;
  uint64_t samples_ = 0;
  // Null before and after it loads. Afterwards, `servers_` has what it knew.
  trainer_client::TrialSource* source_ = nullptr;
  std::vector<trainer_client::ServerRecord> servers_;
  std::optional<Status> end_;

  std::jthread thread_;
};

ClientGroup::ClientGroup(const std::vector<Trial>& trials, double arrival_rate)
    : arrival_rate_(arrival_rate), route_(trials.front().route()), faults_(trials.front()) {
  ExpectThreads(kThreadsOfAClient * trials.size());
  for (const Trial& trial : trials) {
    clients_.emplace_back(
        *this, trial, static_cast<double>(clients_.size()) / static_cast<double>(trials.size()));
  }
}

ClientGroup::~ClientGroup() {
  for (Client& client : clients_) client.Stop();
}

void ClientGroup::Start() {
  // Once for all clients. One that does not answer shows when they try it.
  for (const Target& server : route_.servers()) known_.Probe(route_, server).IgnoreError();
  for (Client& client : clients_) client.Start();
}

ClientGroup::State ClientGroup::state() {
  const std::scoped_lock lock(mutex_);
  State state{.samples = measured_.samples};
  for (const Client& client : clients_) {
    if (!client.active()) continue;
    ++state.active;
    state.fewest_batches = std::min(state.fewest_batches, client.batches());
  }
  return state;
}

Instant ClientGroup::BeginPeriod() {
  std::unique_lock lock(mutex_);
  opened_ = AwaitArrival(lock);
  faults_.Begin(*opened_);
  measured_.samples = 0;
  for (Client& client : clients_) client.BeginPeriod(*opened_);
  return *opened_;
}

GroupMeasurement ClientGroup::EndPeriod() {
  std::unique_lock lock(mutex_);
  const Instant now = AwaitArrival(lock);
  closed_ = true;
  measured_.seconds = ToSeconds(now - *opened_);
  for (Client& client : clients_) client.EndPeriod(now, measured_);
  measured_.faults = faults_.Effects();
  return measured_;
}

Instant ClientGroup::AwaitArrival(std::unique_lock<std::mutex>& lock) {
  if (!last_arrival_) return Now();
  if (std::ranges::none_of(clients_, &Client::active))
    return std::max(*last_arrival_, opened_.value_or(Instant()));
  const Instant last = *last_arrival_;
  const bool came =
      arrived_.wait_for(lock, kLongestWaitForArrival, [&] { return last_arrival_ != last; });
  return came ? *last_arrival_ : Now();
}

}  // namespace feedbench::bench::stress
