#include "trainer_client/agent.h"

#include <poll.h>
#include <sys/prctl.h>

#include <atomic>
#include <csignal>
#include <future>
#include <mutex>
#include <optional>
#include <thread>

#include "common/failure.h"
#include "common/machine.h"
#include "common/socket.h"
#include "common/units.h"
#include "protos/job.pb.h"
#include "trainer_client/guarded.h"
#include "trainer_client/rendezvous.h"

namespace feedbench::trainer_client {
namespace {

using std::chrono::milliseconds;

constexpr milliseconds kIdlePoll(100);
constexpr milliseconds kBusyPoll(5);
// For the others to learn why the job ends, before the store goes.
constexpr milliseconds kLinger(1500);
constexpr double kAlarmedSeconds = 3;
constexpr const char* kFailureKey = "failure";
constexpr const char* kAlarmKey = "alarm";

std::string RankKey(std::string_view what, uint32_t rank) {
  return fmt::format("{}/{}", what, rank);
}

// The end of the channel then ends this process, after it has told the others. Call it from the
// main thread.
void OutliveParent() {
  prctl(PR_SET_PDEATHSIG, 0);
  std::signal(SIGTERM, SIG_IGN);
}

// Throws once the store is gone.
class Agent {
 public:
  Agent(const Socket& channel, const Rendezvous& rendezvous) : channel_(channel), at_(rendezvous) {}

  void Run(const std::shared_ptr<JobStore>& store) {
    store_ = store;
    store_->Set(RankKey("host", at_.rank()), HostName());

    answered_ = Now();
    joined_ = true;
    Tell({});
    while (RunRequest()) {
      if (!failed_) WatchNextRank();
      if (!failed_) PassOnFailure();
      if (!failed_ && awaiting_) PassOnParts();
      answered_ = Now();
    }
    Leave();
  }

  // The rest may be called from another thread.
  bool joined() const { return joined_; }
  bool StoreIsSilent() const {
    return joined_ && ToSeconds(Now() - answered_.load()) > at_.timeout_seconds() + 1;
  }

  void TellFailure(const std::string& message) {
    AgentReply reply;
    *reply.mutable_failure() = AsFailure(absl::UnavailableError(message));
    if (!failed_.exchange(true)) Tell(reply);
  }

 private:
  // A rank that has gone shows at the next request.
  void Tell(const AgentReply& reply) {
    const std::scoped_lock lock(mutex_);
    channel_.SendMessage(reply).IgnoreError();
  }

  void Blame(uint32_t rank, std::string_view what) {
    const std::optional<std::string> host = store_->Find(RankKey("host", rank));
    const std::string message = fmt::format("rank {}{} {}", rank, host ? " on " + *host : "", what);
    store_->SetFirst(kFailureKey, AsFailure(absl::UnavailableError(message)).SerializeAsString());
  }

  // If there is one within a moment. False once the rank has left or died.
  bool RunRequest() {
    pollfd channel{channel_.fd(), POLLIN};
    if (poll(&channel, 1, static_cast<int>((awaiting_ ? kBusyPoll : kIdlePoll).count())) <= 0)
      return true;
    AgentRequest request;
    if (!channel_.ReceiveMessage(request, kMostJobMessageBytes).ok()) {
      Blame(at_.rank(), "has died");
      orphaned_ = true;
      return false;
    }
    store_->Add(RankKey("alive", at_.rank()), 1);
    if (request.has_failure()) store_->SetFirst(kFailureKey, request.failure().SerializeAsString());
    if (request.alarm()) store_->Set(kAlarmKey, "on");
    if (request.has_share()) {
      store_->Set(RankKey(Round(++round_), at_.rank()), request.share());
      store_->Add(Round(round_), 1);
      awaiting_ = true;
      wants_parts_ = !request.give_only();
    }
    return !request.leave();
  }

  static std::string Round(uint64_t number) { return fmt::format("round{}", number); }

  void WatchNextRank() {
    const uint32_t next = (at_.rank() + 1) % at_.ranks();
    const int64_t signs = store_->Add(RankKey("alive", next), 0);
    if (std::exchange(signs_, signs) != signs) heard_ = Now();
    const double silence = ToSeconds(Now() - heard_);
    const double patience = signs > 0 ? at_.timeout_seconds() : at_.join_seconds();
    if (silence > patience) {
      Blame(next, fmt::format("{} {}", signs > 0 ? "has been silent for" : "did not join within",
                              FormatSeconds(patience)));
    } else if (silence > kAlarmedSeconds && store_->Find(kAlarmKey)) {
      Blame(next, "has died");
    }
  }

  void PassOnFailure() {
    const std::optional<std::string> failure = store_->Find(kFailureKey);
    AgentReply reply;
    if (failure && reply.mutable_failure()->ParseFromString(*failure) && !failed_.exchange(true))
      Tell(reply);
  }

  void PassOnParts() {
    if (store_->Add(Round(round_), 0) < at_.ranks()) return;
    AgentReply reply;
    for (uint32_t rank = 0; wants_parts_ && rank < at_.ranks(); ++rank) {
      reply.add_parts(store_->Find(RankKey(Round(round_), rank)).value_or(""));
    }
    awaiting_ = false;
    Tell(reply);
  }

  // A launcher may end the job with its first process, so the others stay until rank 0 has reported
  // and its store has gone.
  void Leave() {
    const bool waits_for_store = at_.rank() != 0 && !orphaned_;
    const Instant deadline =
        Now() + (waits_for_store ? FromSeconds(at_.timeout_seconds()) : kLinger);
    store_->Add("left", 1);
    while (Now() < deadline && (store_->Add("left", 0) < at_.ranks() || waits_for_store)) {
      pollfd channel{channel_.fd(), POLLRDHUP};
      if (at_.rank() != 0 && poll(&channel, 1, 0) > 0) return;
      std::this_thread::sleep_for(4 * kBusyPoll);
    }
  }

  const Socket& channel_;
  const Rendezvous at_;
  std::shared_ptr<JobStore> store_;
  std::mutex mutex_;
  std::atomic<bool> joined_ = false;
  std::atomic<bool> failed_ = false;
  std::atomic<Instant> answered_;

  bool orphaned_ = false;
  uint64_t round_ = 0;
  bool awaiting_ = false;
  bool wants_parts_ = false;
  // Of the next rank.
  int64_t signs_ = 0;
  Instant heard_ = Now();
};

}  // namespace

Status RunAgent(const Socket& channel) {
  Rendezvous at;
  RETURN_IF_ERROR(channel.ReceiveMessage(at));
  const std::string where = Address{at.host(), static_cast<uint16_t>(at.port())}.ToString();
  Agent agent(channel, at);
  std::future<Status> running = std::async(std::launch::async, [&]() -> Status {
    ASSIGN_OR_RETURN(const std::shared_ptr<JobStore> store,
                     at.rank() == 0 ? ServeJobStore(at) : JoinJobStore(at));
    if (Guarded(StatusCode::kUnavailable, where, [&] { agent.Run(store); }).ok()) return {};
    return Error(StatusCode::kUnavailable, "rank 0 at {} has died", where);
  });
  while (running.wait_for(kIdlePoll) != std::future_status::ready) {
    if (agent.joined()) OutliveParent();
    if (!agent.StoreIsSilent()) continue;
    agent.TellFailure(fmt::format("rank 0 at {} has been silent for {}", where,
                                  FormatSeconds(at.timeout_seconds())));
    // Nothing can cancel a call on the store.
    std::_Exit(EXIT_FAILURE);
  }
  const Status status = running.get();
  if (!status.ok()) agent.TellFailure(std::string(Message(status)));
  return {};
}

}  // namespace feedbench::trainer_client
