#include "loader_server/service.h"

#include <random>
#include <thread>
#include <utility>

#include <absl/cleanup/cleanup.h>

#include "common/machine.h"
#include "common/network_facts.h"
#include "common/text.h"
#include "common/units.h"

namespace feedbench {
namespace {

constexpr int kMaxSessionStreams = 64;
// So that strangers cannot crowd trainers out, the ports that are open to all have places of their
// own, and memory only while no more than this share of the budget is claimed.
constexpr size_t kMaxGuests = 4;
constexpr double kGuestShare = 0.25;

// Hard to guess, because knowing a session's is enough to join it.
uint64_t RandomId() {
  std::random_device entropy;
  return uint64_t{entropy()} << 32 | entropy();
}

}  // namespace

LoaderService::LoaderService(std::vector<Dataset> datasets, const Limits& limits, const Log& log,
                             const LinkEmulator* storage_link)
    : datasets_(std::move(datasets)),
      max_clients_(limits.clients),
      instance_(RandomId()),
      log_(log),
      storage_link_(storage_link),
      memory_(limits.memory_bytes),
      workers_(limits.workers, "decode") {
  *description_.mutable_host() = DescribeHost("server");
  for (const Dataset& dataset : datasets_) *description_.add_datasets() = dataset.summary;
  description_.set_pipeline_version(kPipelineVersion);
  description_.set_workers(limits.workers);
  description_.set_memory_budget_bytes(limits.memory_bytes);
  description_.set_instance(instance_);
}

void LoaderService::Advertise(const ServerDescription& ports) {
  const std::scoped_lock lock(mutex_);
  description_.MergeFrom(ports);
}

ServerDescription LoaderService::Describe(const DescribeRequest& request, const std::string& peer) {
  std::unique_lock lock(mutex_);
  ServerDescription description = description_;
  lock.unlock();
  description.set_streams(streams_);
  description.set_resident_bytes(ResidentBytes());
  description.set_cpu_seconds(ProcessUsage().cpu_seconds());
  description.set_peak_resident_bytes(PeakResidentBytes());
  if (storage_link_ != nullptr) *description.mutable_storage_link() = storage_link_->counters();
  if (request.with_network()) {
    *description.mutable_counters() = ReadHostCounters();
    *description.mutable_host()->mutable_network() = DescribeNetwork({peer, 1});
  }
  description.set_clock_ns(ToNanos(Now()));
  return description;
}

StatusOr<DatasetSummary> LoaderService::Describe(const SelectRequest& request) const {
  ASSIGN_OR_RETURN(const Dataset dataset, Selected(request.dataset(), request.selection()));
  return dataset.summary;
}

void LoaderService::Serve(Stream& stream, bool blank_only) {
  ++streams_;
  // Runs after the session has gone, if this was the last of its streams.
  const absl::Cleanup uncount = [this] { --streams_; };
  const std::string peer = stream.Peer();
  const NextRequest first = stream.Receive();
  const StatusOr<Membership> member = Start(first, blank_only);
  if (!member.ok()) {
    NoteRefusal(peer, member.status());
    stream.Finish(member.status());
    return stream.AwaitEnd().IgnoreError();
  }
  const LoadRequest& request = **first;
  if (!request.has_open()) return Carry(stream, *member, request);

  const Instant began = Now();
  // Not its id, which would let a reader of the log join it.
  const auto number = static_cast<double>(++sessions_opened_);
  metrics_.CountSession();
  log_.Info("session_opened",
            {{"session", number}, {"peer", peer}, {"dataset", member->session->dataset_name()}});
  Carry(stream, *member, request);
  NoteEnd(number, peer, *member->session, Now() - began);
}

void LoaderService::Carry(Stream& stream, const Membership& member, const LoadRequest& first) {
  Session& session = *member.session;
  const auto send = [&] {
    const Status status = SendBatches(member, stream);
    if (!status.ok()) session.Fail(status);
    stream.Finish(status);
  };
  const StatusOr<std::jthread> sender =
      StartingThreads([&]() -> StatusOr<std::jthread> { return std::jthread(send); });
  if (!sender.ok()) {
    session.Fail(sender.status());
    stream.Finish(sender.status());
  }
  NextRequest request = first;
  for (; request.ok() && *request; request = stream.Receive()) session.Accept(**request);
  if (!request.ok()) session.Fail(request.status());
  if (first.has_open()) session.CloseCredit();
  session.Fail(stream.AwaitEnd());
}

Status LoaderService::SendBatches(const Membership& member, Stream& stream) {
  LoadReply greeting;
  greeting.set_session(member.id);
  greeting.set_instance(instance_);
  RETURN_IF_ERROR(stream.SendReply(greeting));
  while (true) {
    ASSIGN_OR_RETURN(const std::optional<Batch> batch, member.session->Next());
    if (!batch) return {};
    RETURN_IF_ERROR(stream.SendBatch(*batch, member.session->open()));
    member.session->Sent();
    metrics_.CountBatch(batch->header);
  }
}

void LoaderService::NoteRefusal(const std::string& peer, const Status& reason) {
  metrics_.CountRefusal(reason.code());
  log_.Warn("refused", {{"peer", peer},
                        {"code", absl::StatusCodeToString(reason.code())},
                        {"reason", Message(reason)}});
}

void LoaderService::NoteEnd(double number, const std::string& peer, Session& session,
                            Duration length) {
  const Status end = session.end();
  const auto batches = static_cast<double>(session.sent());
  // A client ends its session by leaving.
  if (end.ok() || absl::IsUnavailable(end)) {
    return log_.Info("session_closed", {{"session", number},
                                        {"peer", peer},
                                        {"batches", batches},
                                        {"seconds", ToSeconds(length)}});
  }
  metrics_.CountFailure(end.code());
  log_.Warn("session_failed", {{"session", number},
                               {"peer", peer},
                               {"batches", batches},
                               {"code", absl::StatusCodeToString(end.code())},
                               {"reason", Message(end)}});
}

size_t LoaderService::Drain(Instant deadline) {
  std::unique_lock lock(mutex_);
  draining_ = true;
  const auto sessions = sessions_;
  lock.unlock();
  for (const auto& [id, known] : sessions) {
    if (const std::shared_ptr<Session> session = known.lock()) session->Drain();
  }
  while (Levels().sessions > 0 && Now() < deadline) {
    std::this_thread::sleep_for(std::chrono::milliseconds(10));
  }
  return Levels().sessions;
}

StatusOr<LoaderService::Membership> LoaderService::Start(const NextRequest& request,
                                                         bool blank_only) {
  RETURN_IF_ERROR(request.status());
  const LoadRequest first = request->value_or(LoadRequest());
  const auto allowed = [blank_only](const Open& open) {
    return !blank_only || open.order().scope() == Order::BLANK ? Status() : BlankOnly();
  };
  if (first.has_open()) {
    RETURN_IF_ERROR(allowed(first.open()));
    return OpenSession(first.open(), blank_only);
  }
  if (!first.has_join()) return UsageError("a stream's first request must open or join a session");
  ASSIGN_OR_RETURN(Membership member, JoinSession(first.join()));
  RETURN_IF_ERROR(allowed(member.session->open()));
  return member;
}

StatusOr<LoaderService::Membership> LoaderService::OpenSession(const Open& open, bool guest) {
  // Before, so that a refusal costs nothing, and after, because others may have opened meanwhile.
  std::unique_lock lock(mutex_);
  RETURN_IF_ERROR(CheckRoom(guest));
  lock.unlock();
  ASSIGN_OR_RETURN(std::optional<Dataset> dataset, DatasetOf(open));
  ASSIGN_OR_RETURN(std::shared_ptr<Session> session, StartingThreads([&] {
                     return Session::Create(open, std::move(dataset), workers_, memory_,
                                            guest && !datasets_.empty() ? kGuestShare : 1);
                   }));
  const std::scoped_lock again(mutex_);
  RETURN_IF_ERROR(CheckRoom(guest));
  const uint64_t id = RandomId();
  sessions_[id] = session;
  if (guest) guests_.insert(id);
  return Membership{id, std::move(session)};
}

StatusOr<LoaderService::Membership> LoaderService::JoinSession(uint64_t id) {
  std::shared_ptr<Session> session;
  {
    const std::scoped_lock lock(mutex_);
    if (const auto found = sessions_.find(id); found != sessions_.end()) {
      session = found->second.lock();
    }
  }
  if (session.use_count() > kMaxSessionStreams) {
    return Error(StatusCode::kResourceExhausted, "a session may have at most {} streams",
                 kMaxSessionStreams);
  }
  if (session) return Membership{id, std::move(session)};
  return Error(StatusCode::kNotFound,
               "the server has no such session\n"
               "If a load balancer spreads connections over servers, pass --connections 1.");
}

StatusOr<std::optional<Dataset>> LoaderService::DatasetOf(const Open& open) const {
  if (open.pipeline_version() != 0 && open.pipeline_version() != kPipelineVersion) {
    return Error(StatusCode::kFailedPrecondition,
                 "it runs feedbench {}, whose batches differ from the client's", Version());
  }
  if (open.order().scope() == Order::BLANK) return std::nullopt;
  ASSIGN_OR_RETURN(Dataset dataset, Selected(open.dataset(), open.order().recipe().selection()));
  if (open.fingerprint().empty() || open.fingerprint() == dataset.summary.fingerprint()) {
    return dataset;
  }
  return Error(StatusCode::kFailedPrecondition,
               "its dataset '{}' is not the one that the run began with", dataset.summary.name());
}

StatusOr<Dataset> LoaderService::Selected(const std::string& name,
                                          const Selection& selection) const {
  for (const Dataset& dataset : datasets_) {
    if (dataset.summary.name() == name || (name.empty() && datasets_.size() == 1))
      return Select(dataset, selection);
  }
  return Error(StatusCode::kNotFound, "the server offers no dataset named '{}'",
               Printable(name.substr(0, 100)));
}

Metrics::Levels LoaderService::Levels() {
  const std::scoped_lock lock(mutex_);
  ForgetEnded();
  return {sessions_.size(), memory_.claimed(), memory_.total(), draining_};
}

void LoaderService::ForgetEnded() {
  std::erase_if(sessions_, [](const auto& entry) { return entry.second.expired(); });
  std::erase_if(guests_, [this](uint64_t id) { return !sessions_.contains(id); });
}

Status LoaderService::CheckRoom(bool guest) {
  if (draining_) return ShuttingDown();
  ForgetEnded();
  const size_t limit = guest ? kMaxGuests : max_clients_;
  if ((guest ? guests_.size() : sessions_.size() - guests_.size()) < limit) return {};
  return Error(StatusCode::kResourceExhausted, "the server is at its limit of {}",
               Counted(static_cast<double>(limit), "client"));
}

}  // namespace feedbench
