#include "loader_server/stream.h"

#include <utility>

namespace feedbench::loader_server {

Stream::Stream(LoaderService& service, std::string peer, bool blank_only)
    : service_(service), peer_(std::move(peer)), blank_only_(blank_only) {
  ++service_.streams_;
}

Stream::~Stream() {
  if (number_) LogEnd();
  // It counts until the session has given up its place and its memory.
  session_.reset();
  --service_.streams_;
}

StatusOr<LoadReply> Stream::Start(const NextRequest& first) {
  LoadReply greeting;
  if (Status status = Enter(first, greeting); !status.ok()) {
    service_.NoteRefusal(peer_, status);
    return status;
  }
  if ((*first)->has_open()) {
    number_ = static_cast<double>(++service_.sessions_opened_);
    service_.metrics_.CountSession();
    service_.log_.Info(
        "session_opened",
        {{"session", *number_}, {"peer", peer_}, {"dataset", session_->dataset_name()}});
  }
  Receive(first);
  return greeting;
}

Status Stream::Enter(const NextRequest& first, LoadReply& greeting) {
  RETURN_IF_ERROR(first.status());
  const LoadRequest request = first->value_or(LoadRequest());
  const auto allowed = [this](const Open& open) {
    return !blank_only_ || open.order().scope() == BatchSpec::BLANK ? Status() : BlankOnly();
  };
  if (!request.has_open() && !request.has_join())
    return UsageError("a stream's first request must open or join a session");
  if (request.has_open()) RETURN_IF_ERROR(allowed(request.open()));
  ASSIGN_OR_RETURN(LoaderService::Membership member,
                   request.has_open() ? service_.OpenSession(request.open(), blank_only_)
                                      : service_.JoinSession(request.join()));
  RETURN_IF_ERROR(allowed(member.session->open()));
  session_ = std::move(member.session);
  greeting.set_session(member.id);
  greeting.set_instance(service_.instance_);
  return {};
}

bool Stream::Receive(const NextRequest& request) {
  if (request.ok() && *request) {
    session_->Accept(**request);
    return true;
  }
  if (!request.ok()) session_->Fail(request.status());
  if (number_) session_->CloseCredit();
  return false;
}

void Stream::Sent(const OutgoingPart& outgoing) {
  if (session_->Sent(outgoing)) service_.metrics_.CountBatch(outgoing.batch().header);
}

void Stream::LogEnd() {
  const Status end = session_->end();
  const double number = number_.value_or(0);
  const auto batches = static_cast<double>(session_->sent());
  // A client ends its session by leaving.
  if (end.ok() || absl::IsUnavailable(end)) {
    return service_.log_.Info("session_closed", {{"session", number},
                                                 {"peer", peer_},
                                                 {"batches", batches},
                                                 {"seconds", ToSeconds(Now() - began_)}});
  }
  service_.metrics_.CountFailure(end.code());
  service_.log_.Warn("session_failed", {{"session", number},
                                        {"peer", peer_},
                                        {"batches", batches},
                                        {"code", absl::StatusCodeToString(end.code())},
                                        {"reason", Message(end)}});
}

}  // namespace feedbench::loader_server
