// Runs the trials that `feedbench` sends over the socket on standard input, and reports on it. With
// the argument `agent`, it connects `feedbench` to a launched job instead.

#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include <future>
#include <mutex>

#include "common/failure.h"
#include "common/program.h"
#include "common/socket.h"
#include "trainer_client/agent.h"
#include "trainer_client/trainer.h"

namespace feedbench::trainer_client {
namespace {

constexpr std::chrono::milliseconds kReportInterval(250);

// Two threads report.
class Reporter {
 public:
  explicit Reporter(const Socket& control) : control_(control) {}

  Status Send(const Report& report) {
    const std::scoped_lock lock(mutex_);
    return control_.SendMessage(report);
  }

  // A failure shows in the next report too.
  void Announce(Report::Event event, Instant at) {
    Report report;
    report.set_event(event);
    report.set_clock_ns(ToNanos(at));
    Send(report).IgnoreError();
  }

 private:
  const Socket& control_;
  std::mutex mutex_;
};

Status RunAndReport(const Trial& trial, Trainer& trainer, Reporter& reporter) {
  std::optional<Measurement> measurement;
  std::future<Status> running = std::async(std::launch::async, [&] {
    return StartingThreads([&] { return trainer.Run(trial, measurement); });
  });
  Report report;
  RETURN_IF_ERROR(reporter.Send(report));
  while (running.wait_for(kReportInterval) != std::future_status::ready) {
    report.set_steps_done(trainer.steps_done());
    RETURN_IF_ERROR(reporter.Send(report));
  }
  if (const Status status = running.get(); !status.ok()) {
    *report.mutable_failure() = AsFailure(status);
  }
  if (measurement) *report.mutable_measurement() = *std::move(measurement);
  return reporter.Send(report);
}

Status RunTrainer(const std::vector<std::string>& words) {
  const bool agent = words == std::vector<std::string>{"agent"};
  if ((!words.empty() && !agent) || isfdtype(STDIN_FILENO, S_IFSOCK) != 1) {
    return UsageError("feedbench-trainer is started by `feedbench run` and `feedbench net`");
  }
  const Socket control{Descriptor(STDIN_FILENO)};
  // Gloo and TorchScript may print, and standard output is for the result.
  dup2(STDERR_FILENO, STDOUT_FILENO);
  if (agent) return RunAgent(control);
  Reporter reporter(control);
  Trainer trainer([&reporter](Report::Event event, Instant at) { reporter.Announce(event, at); });
  for (Trial trial; control.ReceiveMessage(trial).ok();) {
    RETURN_IF_ERROR(RunAndReport(trial, trainer, reporter));
  }
  return {};
}

}  // namespace
}  // namespace feedbench::trainer_client

int main(int argc, char** argv) {
  return feedbench::RunProgram(argc, argv, feedbench::trainer_client::RunTrainer);
}
