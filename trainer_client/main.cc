// Runs the trials that `feedbench` sends over the socket on standard input, and reports on it.

#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include <future>

#include "common/program.h"
#include "common/socket.h"
#include "trainer_client/trainer.h"

namespace feedbench {
namespace {

constexpr std::chrono::milliseconds kReportInterval(250);

Status RunAndReport(const Trial& trial, Trainer& trainer, const Socket& control) {
  std::future<StatusOr<Measurement>> running = std::async(
      std::launch::async, [&] { return StartingThreads([&] { return trainer.Run(trial); }); });
  Report report;
  while (running.wait_for(kReportInterval) != std::future_status::ready) {
    report.set_steps_done(trainer.steps_done());
    RETURN_IF_ERROR(control.SendMessage(report));
  }
  if (const StatusOr<Measurement> outcome = running.get(); outcome.ok()) {
    *report.mutable_measurement() = *outcome;
  } else {
    report.mutable_failure()->set_code(outcome.status().raw_code());
    report.mutable_failure()->set_message(std::string(Message(outcome.status())));
  }
  return control.SendMessage(report);
}

Status Obey(const std::vector<std::string>& words) {
  if (!words.empty() || isfdtype(STDIN_FILENO, S_IFSOCK) != 1) {
    return UsageError("feedbench-trainer is started by `feedbench run` and `feedbench net`");
  }
  const Socket control{Descriptor(STDIN_FILENO)};
  Trainer trainer;
  for (Trial trial; control.ReceiveMessage(trial).ok();) {
    RETURN_IF_ERROR(RunAndReport(trial, trainer, control));
  }
  return {};
}

}  // namespace
}  // namespace feedbench

int main(int argc, char** argv) { return feedbench::RunProgram(argc, argv, feedbench::Obey); }
