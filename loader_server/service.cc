#include "loader_server/service.h"

#include <random>
#include <thread>
#include <utility>

#include "common/machine.h"
#include "common/text.h"
#include "common/units.h"

namespace feedbench {
namespace {

constexpr int kMaxStreams = 64;

Status SendBatches(Session& session, uint64_t id, Stream& stream) {
  RETURN_IF_ERROR(stream.SendSession(id));
  while (true) {
    ASSIGN_OR_RETURN(const std::optional<Batch> batch, session.Next());
    if (!batch) return {};
    RETURN_IF_ERROR(stream.SendBatch(*batch, session.open()));
  }
}

// Hard to guess, because knowing it is enough to join the session.
uint64_t NewSessionId() {
  std::random_device entropy;
  return uint64_t{entropy()} << 32 | entropy();
}

}  // namespace

LoaderService::LoaderService(std::vector<Dataset> datasets, const Limits& limits)
    : datasets_(std::move(datasets)),
      max_clients_(limits.clients),
      memory_(limits.memory_bytes),
      workers_(limits.workers, "decode") {
  *description_.mutable_host() = DescribeHost("server");
  for (const Dataset& dataset : datasets_) *description_.add_datasets() = dataset.summary;
  description_.set_pipeline_version(kPipelineVersion);
  description_.set_workers(limits.workers);
}

ServerDescription LoaderService::Describe() const {
  ServerDescription description = description_;
  description.set_peak_resident_bytes(PeakResidentBytes());

  description.set_clock_ns(ToNanos(Now()));
  return description;
}

StatusOr<DatasetSummary> LoaderService::Describe(const SelectRequest& request) const {
  ASSIGN_OR_RETURN(const Dataset dataset, Selected(request.dataset(), request.selection()));
  return dataset.summary;
}

void LoaderService::Serve(Stream& stream, bool blank_only) {
  const LoadRequest first = stream.Receive().value_or(std::nullopt).value_or(LoadRequest());
  const StatusOr<Membership> member = Start(first, blank_only);
  if (!member.ok()) {
    stream.Finish(member.status());
    return stream.AwaitEnd();
  }
  Session& session = *member->session;
  const std::jthread sender([&] { stream.Finish(SendBatches(session, member->id, stream)); });
  NextRequest request = first;
  for (; request.ok() && *request; request = stream.Receive()) session.Grant((*request)->credit());
  if (!request.ok()) session.Fail(request.status());
  if (first.has_open()) session.CloseCredit();
  stream.AwaitEnd();
  session.Fail(Error(StatusCode::kAborted, "another stream of the session was lost"));
}

StatusOr<LoaderService::Membership> LoaderService::Start(const LoadRequest& request,
                                                         bool blank_only) {
  const auto allowed = [blank_only](const Open& open) -> Status {
    if (!blank_only || open.order().scope() == Order::BLANK) return {};
    return Error(StatusCode::kPermissionDenied, "this port sends only blank batches");
  };
  if (request.has_open()) {
    RETURN_IF_ERROR(allowed(request.open()));
    return OpenSession(request.open());
  }
  if (!request.has_join()) {
    return UsageError("a stream's first request must open or join a session");
  }
  ASSIGN_OR_RETURN(Membership member, JoinSession(request.join()));
  RETURN_IF_ERROR(allowed(member.session->open()));
  return member;
}

StatusOr<LoaderService::Membership> LoaderService::OpenSession(const Open& open) {
  // Before, so that a refusal costs nothing, and after, because others may have opened meanwhile.
  std::unique_lock lock(mutex_);
  RETURN_IF_ERROR(CheckRoom());
  lock.unlock();
  std::optional<Dataset> dataset;
  if (open.order().scope() != Order::BLANK) {
    ASSIGN_OR_RETURN(dataset, Selected(open.dataset(), open.order().recipe().selection()));
  }
  ASSIGN_OR_RETURN(std::shared_ptr<Session> session, StartingThreads([&] {
                     return Session::Create(open, std::move(dataset), workers_, memory_);
                   }));
  lock.lock();
  RETURN_IF_ERROR(CheckRoom());
  const uint64_t id = NewSessionId();
  sessions_[id] = session;
  return Membership{id, std::move(session)};
}

Status LoaderService::CheckRoom() {
  std::erase_if(sessions_, [](const auto& entry) { return entry.second.expired(); });
  if (sessions_.size() < max_clients_) return {};
  return Error(StatusCode::kResourceExhausted, "the server is at its limit of {}",
               Counted(static_cast<double>(max_clients_), "client"));
}

StatusOr<LoaderService::Membership> LoaderService::JoinSession(uint64_t id) {
  const std::scoped_lock lock(mutex_);
  const auto found = sessions_.find(id);
  std::shared_ptr<Session> session = found != sessions_.end() ? found->second.lock() : nullptr;
  if (session.use_count() > kMaxStreams) {
    return Error(StatusCode::kResourceExhausted, "a session may have at most {} streams",
                 kMaxStreams);
  }
  if (session) return Membership{id, std::move(session)};
  return Error(StatusCode::kNotFound,
               "the server has no such session\n"
               "If a load balancer spreads connections over servers, pass --connections 1.");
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

}  // namespace feedbench
