#include "common/command_line.h"
#include "common/interrupt.h"
#include "common/program.h"
#include "loader_server/server.h"

namespace feedbench {
namespace {

Status Serve(const std::vector<std::string>& words) {
  const Syntax syntax{
      .command = "serve",
      .summary = "Runs a loader server until it is interrupted.",
      .example = "feedbench serve --data train=/data/imagenet/train --listen 127.0.0.1:50051",
      .settings = {ServeOptions::descriptor(), Scenario::descriptor()}};
  ASSIGN_OR_RETURN(const Arguments arguments, Arguments::Parse(syntax, words));
  if (arguments.help()) return Print(*arguments.help());
  ASSIGN_OR_RETURN(const ServeOptions options, arguments.Get<ServeOptions>());
  ASSIGN_OR_RETURN(const Scenario reading, arguments.Get<Scenario>());
  ASSIGN_OR_RETURN(const std::unique_ptr<LoaderServer> server,
                   StartingThreads([&] { return LoaderServer::Start(options, reading); }));

  CatchInterrupts();
  std::string ready = fmt::format("listening on {}\n", server->address().ToString());
  if (const std::optional<Address>& metrics = server->metrics_address()) {
    ready += fmt::format("metrics on {}://{}/metrics\n",
                         server->metrics_use_tls() ? "https" : "http", metrics->ToString());
  }
  RETURN_IF_ERROR(Print(ready));
  AwaitInterrupt();
  server->Drain();
  return {};
}

}  // namespace
}  // namespace feedbench

int main(int argc, char** argv) { return feedbench::RunProgram(argc, argv, feedbench::Serve); }
