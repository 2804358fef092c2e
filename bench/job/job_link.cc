#include "bench/job/job_link.h"

#include <unistd.h>

#include "common/failure.h"
#include "common/interrupt.h"

namespace feedbench {
namespace {

constexpr std::chrono::milliseconds kHeartbeat(200);
constexpr std::chrono::seconds kLiaisonPatience(5);

}  // namespace

StatusOr<std::unique_ptr<JobLink>> JobLink::Open(const Rendezvous& rendezvous) {
  ASSIGN_OR_RETURN(std::unique_ptr<Child> liaison,
                   Child::Spawn(Program::Beside(kTrainerProgram, {"liaison"}), STDIN_FILENO));
  liaison->channel().SetTimeout(kLiaisonPatience);
  RETURN_IF_ERROR(liaison->channel().SendMessage(rendezvous));
  std::unique_ptr<JobLink> link(new JobLink(std::move(liaison)));
  RETURN_IF_ERROR(link->AwaitTidings().status());
  link->heartbeat_ = std::jthread([self = link.get()](const std::stop_token& stop) {
    for (; !stop.stop_requested(); std::this_thread::sleep_for(kHeartbeat)) self->Send({});
  });
  return link;
}

JobLink::~JobLink() {
  if (!heartbeat_.joinable()) return;
  heartbeat_.request_stop();
  Errand errand;
  errand.set_leave(true);
  Send(errand);
  // The liaison ends when it may, and by a deadline of its own.
  const Instant deadline = Now() + 4 * kLiaisonPatience;
  for (Tidings tidings; Now() < deadline;) {
    if (liaison_->Readable(kHeartbeat) && !liaison_->channel().ReceiveMessage(tidings).ok()) break;
  }
}

StatusOr<std::vector<std::string>> JobLink::Share(const std::string& part, bool give_only) {
  Errand errand;
  errand.set_share(part);
  errand.set_give_only(give_only);
  Send(errand);
  ASSIGN_OR_RETURN(const Tidings tidings, AwaitTidings());
  return std::vector<std::string>(tidings.parts().begin(), tidings.parts().end());
}

Status JobLink::Check(Duration wait) {
  // Parts that come now are for a Share that was interrupted.
  while (Hear(wait)) continue;
  return ended_;
}

Status JobLink::RaiseAlarm() {
  Errand errand;
  errand.set_alarm(true);
  Send(errand);
  return Check(2 * kLiaisonPatience);
}

Status JobLink::Fail(const Status& failure) {
  Errand errand;
  *errand.mutable_failure() = AsFailure(failure);
  if (ended_.ok()) Send(errand);
  return Check(kLiaisonPatience).ok() ? failure : ended_;
}

// A liaison that has gone shows when it is listened to.
void JobLink::Send(const Errand& errand) {
  const std::scoped_lock lock(sending_);
  liaison_->channel().SendMessage(errand).IgnoreError();
}

std::optional<Tidings> JobLink::Hear(Duration wait) {
  if (!ended_.ok() || !liaison_->Readable(wait)) return std::nullopt;
  Tidings tidings;
  if (!liaison_->channel().ReceiveMessage(tidings, kMostJobMessageBytes).ok()) {
    ended_ = Error(StatusCode::kInternal, "lost the link to the other ranks: {}",
                   liaison_->Fate().value_or("it has stopped answering"));
  } else if (tidings.has_failure()) {
    ended_ = AsStatus(tidings.failure());
  }
  return ended_.ok() ? std::optional(std::move(tidings)) : std::nullopt;
}

// The others may take any time, such as to index their data, as long as they are alive.
StatusOr<Tidings> JobLink::AwaitTidings() {
  while (true) {
    if (std::optional<Tidings> tidings = Hear(kHeartbeat)) return *std::move(tidings);
    RETURN_IF_ERROR(ended_);
    RETURN_IF_ERROR(CheckInterrupt());
  }
}

}  // namespace feedbench
