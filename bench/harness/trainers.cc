#include "bench/harness/trainers.h"

#include <poll.h>
#include <unistd.h>

#include <algorithm>

#include "common/failure.h"

namespace feedbench::bench {
namespace {

constexpr int kPollMilliseconds = 100;
constexpr std::chrono::seconds kStartPatience(60);
// For the cause to show, once a rank has lost contact with another.
constexpr std::chrono::seconds kCausePatience(3);

Report Breakdown(const std::string& message) {
  Report report;
  *report.mutable_failure() = AsFailure(absl::InternalError(message));
  return report;
}

}  // namespace

StatusOr<Trainers> Trainers::Start(size_t count, Duration patience, const Program& program) {
  Trainers trainers;
  trainers.patience_ = patience;
  trainers.silence_ = fmt::format("{} has stopped answering",
                                  program.name == kTrainerProgram ? "the trainer" : program.name);
  trainers.members_.resize(count);
  for (Member& member : trainers.members_) {
    ASSIGN_OR_RETURN(member.process, Child::Spawn(program, STDIN_FILENO));
    member.process->channel().SetTimeout(kStartPatience);
  }
  return trainers;
}

Status Trainers::Run(const std::vector<Trial>& trials, const Watcher& watch,
                     std::vector<Measurement>& measured) {
  for (size_t i = 0; i < members_.size(); ++i) {
    members_[i].heard = Now();
    members_[i].report.reset();
    // One that has died shows when it is listened to.
    members_[i].process->channel().SendMessage(trials[i]).IgnoreError();
  }
  Status failure;
  const auto finished = [](const Member& member) { return member.report.has_value(); };
  for (Instant give_up = Instant::max();
       !std::ranges::all_of(members_, finished) && Now() < give_up;) {
    RETURN_IF_ERROR(Listen(watch));
    failure = FirstFailure();
    if (!failure.ok())
      give_up =
          std::min(give_up, Now() + (failure.code() == kRankLost ? kCausePatience : Duration()));
  }
  for (const Member& member : members_) {
    if (member.report && member.report->has_measurement())
      measured.push_back(member.report->measurement());
  }
  return failure;
}

Status Trainers::Listen(const Watcher& watch) {
  std::vector<pollfd> channels;
  channels.reserve(members_.size());
  for (const Member& member : members_)
    channels.push_back({member.report ? -1 : member.process->channel().fd(), POLLIN});
  poll(channels.data(), channels.size(), kPollMilliseconds);
  Report first;
  for (size_t i = 0; i < members_.size(); ++i) {
    Member& member = members_[i];
    const Duration patience =
        member.started ? patience_ : std::max<Duration>(patience_, kStartPatience);
    if (channels[i].revents != 0) {
      const Report report = Receive(member);
      if (i == 0 && !member.report) first = report;
    } else if (!member.report && Now() - member.heard > patience) {
      member.report = Breakdown(silence_);
    }
  }
  return watch(first);
}

Report Trainers::Receive(Member& member) const {
  Report report;
  if (!member.process->channel().ReceiveMessage(report, kMostJobMessageBytes).ok()) {
    report = Breakdown(member.process->Fate().value_or(silence_));
  }
  member.started = true;
  member.heard = Now();
  if (report.has_failure() || report.has_measurement()) member.report = report;
  return report;
}

Status Trainers::FirstFailure() const {
  Status first;
  for (size_t rank = 0; rank < members_.size(); ++rank) {
    const std::optional<Report>& report = members_[rank].report;
    if (!report || !report->has_failure() || (!first.ok() && first.code() != kRankLost)) continue;
    first = AsStatus(report->failure());
    if (members_.size() > 1) first = Annotate(first, fmt::format("rank {}", rank));
  }
  return first;
}

}  // namespace feedbench::bench
