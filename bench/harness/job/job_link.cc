#include "bench/harness/job/job_link.h"

#include <unistd.h>

#include "common/failure.h"
#include "common/interrupt.h"

namespace feedbench::bench {
namespace {

constexpr std::chrono::milliseconds kHeartbeat(200);
constexpr std::chrono::seconds kAgentPatience(5);

}  // namespace

StatusOr<std::unique_ptr<JobLink>> JobLink::Open(const Rendezvous& rendezvous) {
  ASSIGN_OR_RETURN(std::unique_ptr<Child> agent,
                   Child::Spawn(Program::Beside(kTrainerProgram, {"agent"}), STDIN_FILENO));
  agent->channel().SetTimeout(kAgentPatience);
  RETURN_IF_ERROR(agent->channel().SendMessage(rendezvous));
  std::unique_ptr<JobLink> link(new JobLink(std::move(agent)));
  RETURN_IF_ERROR(link->AwaitReply().status());
  link->heartbeat_ = std::jthread([self = link.get()](const std::stop_token& stop) {
    for (; !stop.stop_requested(); std::this_thread::sleep_for(kHeartbeat)) self->Send({});
  });
  return link;
}

JobLink::~JobLink() {
  if (!heartbeat_.joinable()) return;
  heartbeat_.request_stop();
  AgentRequest request;
  request.set_leave(true);
  Send(request);
  // The agent ends when it may, and by a deadline of its own.
  const Instant deadline = Now() + 4 * kAgentPatience;
  for (AgentReply reply; Now() < deadline;) {
    if (agent_->Readable(kHeartbeat) && !agent_->channel().ReceiveMessage(reply).ok()) break;
  }
}

StatusOr<std::vector<std::string>> JobLink::Share(const std::string& part, bool give_only) {
  AgentRequest request;
  request.set_share(part);
  request.set_give_only(give_only);
  Send(request);
  ASSIGN_OR_RETURN(const AgentReply reply, AwaitReply());
  return std::vector<std::string>(reply.parts().begin(), reply.parts().end());
}

Status JobLink::Check(Duration wait) {
  // Parts that come now are for a Share that was interrupted.
  while (Hear(wait)) continue;
  return ended_;
}

Status JobLink::RaiseAlarm() {
  AgentRequest request;
  request.set_alarm(true);
  Send(request);
  return Check(2 * kAgentPatience);
}

Status JobLink::Fail(const Status& failure) {
  AgentRequest request;
  *request.mutable_failure() = AsFailure(failure);
  if (ended_.ok()) Send(request);
  return Check(kAgentPatience).ok() ? failure : ended_;
}

// An agent that has gone shows when it is listened to.
void JobLink::Send(const AgentRequest& request) {
  const std::scoped_lock lock(sending_);
  agent_->channel().SendMessage(request).IgnoreError();
}

std::optional<AgentReply> JobLink::Hear(Duration wait) {
  if (!ended_.ok() || !agent_->Readable(wait)) return std::nullopt;
  AgentReply reply;
  if (!agent_->channel().ReceiveMessage(reply, kMostJobMessageBytes).ok()) {
    ended_ = Error(StatusCode::kInternal, "lost the link to the other ranks: {}",
                   agent_->Fate().value_or("it has stopped answering"));
  } else if (reply.has_failure()) {
    ended_ = AsStatus(reply.failure());
  }
  return ended_.ok() ? std::optional(std::move(reply)) : std::nullopt;
}

// The others may take any time, such as to index their data, as long as they are alive.
StatusOr<AgentReply> JobLink::AwaitReply() {
  while (true) {
    if (std::optional<AgentReply> reply = Hear(kHeartbeat)) return *std::move(reply);
    RETURN_IF_ERROR(ended_);
    RETURN_IF_ERROR(CheckInterrupt());
  }
}

}  // namespace feedbench::bench
