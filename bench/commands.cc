#include "bench/commands.h"

#include <algorithm>
#include <filesystem>

#include "bench/analysis/bottleneck.h"
#include "bench/analysis/verdict.h"
#include "bench/analysis/warnings.h"
#include "bench/dump.h"
#include "bench/experiment/child.h"
#include "bench/experiment/experiment.h"
#include "bench/generate.h"
#include "bench/report/json.h"
#include "bench/report/text.h"
#include "bench/scenario.h"
#include "bench/scenario_file.h"
#include "common/command_line.h"
#include "common/machine.h"
#include "common/program.h"
#include "common/text.h"
#include "common/units.h"

namespace feedbench {
namespace {

// Finds out before measuring, and not after, that a result cannot be saved.
Status CheckWritable(const std::string& json) {
  std::error_code error;
  if (json.empty() || json == "-" || std::filesystem::is_other(json, error)) return {};
  return AtomicFile::Create(json).status();
}

Status Publish(const Result& result, const std::string& json) {
  if (json == "-") return Print(RenderJson(result));
  Status status = json.empty() ? Status() : WriteFile(json, AsBytes(RenderJson(result)));
  status.Update(Print(RenderText(result)));
  return status;
}

Status MeasureCommand(const std::string& command, const Arguments& arguments) {
  ASSIGN_OR_RETURN(const Scenario scenario, ResolveScenario(command, arguments));
  ASSIGN_OR_RETURN(const OutputOptions output, arguments.Get<OutputOptions>());
  RETURN_IF_ERROR(CheckWritable(output.json()));

  Result result;
  Status status = (command == "net" ? CompareTransports : CompareLoading)(scenario, result);
  if (result.runs().empty()) return status;
  NameBottlenecks(result);
  result.set_verdict(Verdict(result));
  for (Warning& warning : Warnings(result)) *result.add_warnings() = std::move(warning);
  status.Update(Publish(result, output.json()));
  status.Update(CheckDelivery(result));
  return status;
}

Status DumpCommand(const std::string& command, const Arguments& arguments) {
  ASSIGN_OR_RETURN(const Scenario scenario, ResolveScenario(command, arguments));
  ASSIGN_OR_RETURN(const OutputOptions output, arguments.Get<OutputOptions>());
  if (output.out().empty()) return UsageError("dump needs --out DIR");
  ASSIGN_OR_RETURN(const Dumped dumped, Dump(scenario, output.out(), Progress()));
  for (const std::string& reason : dumped.skipped) {
    RETURN_IF_ERROR(Print(fmt::format("skipped {}\n", Printable(reason))));
  }
  return Print(fmt::format("wrote {} to images.npy, labels.npy and keys.txt in {}\n",
                           Counted(static_cast<double>(dumped.samples), "sample"), output.out()));
}

Status GenerateCommand(const std::string& /*command*/, const Arguments& arguments) {
  ASSIGN_OR_RETURN(const GenerateOptions options, arguments.Get<GenerateOptions>());
  if (options.out().empty()) return UsageError("generate needs --out URL");
  ASSIGN_OR_RETURN(const uint64_t bytes, Generate(options, Progress()));
  return Print(fmt::format("wrote {} in {}, {}, to {}\n", Counted(options.samples(), "image"),
                           Counted(std::min(options.classes(), options.samples()), "class"),
                           FormatBytes(static_cast<double>(bytes)), options.out()));
}

struct Command {
  Syntax syntax;
  // Null for `serve`, which is another program.
  Status (*run)(const std::string& command, const Arguments& arguments);
};

std::vector<Command> Commands() {
  const std::vector measuring = {Scenario::descriptor(), OutputOptions::descriptor()};
  return {
      {{"run", "Compares local with remote loading, and names the stage that limits each.",
        "feedbench run --data /data/imagenet/train --step 50ms --json result.json", measuring,
        true},
       MeasureCommand},
      {{"serve", "Runs a loader server."}, nullptr},
      {{"net", "Measures the transport alone: raw TCP, our gRPC stream, and plain gRPC.",
        "feedbench net --batch-bytes 250MB --connections 4", measuring, true},
       MeasureCommand},
      {{"dump", "Writes one unshuffled epoch as NumPy arrays.",
        "feedbench dump --data /data/imagenet/val --transform eval --out arrays", measuring, true},
       DumpCommand},
      {{"generate",
        "Writes synthetic JPEGs that cost what photographs do.",
        "feedbench generate --out s3://bucket/synthetic --samples 50000",
        {GenerateOptions::descriptor()}},
       GenerateCommand},
  };
}

std::string Overview(const std::vector<Command>& commands) {
  std::string text =
      "Benchmarks local against remote data loading.\nUsage: feedbench COMMAND [OPTIONS], or "
      "feedbench --version\n\n";
  for (const Command& command : commands) {
    text += fmt::format("  {:<10}{}\n", command.syntax.command, command.syntax.summary);
  }
  return text +
         fmt::format("\nShipped scenarios: {}.\n`feedbench COMMAND --help` lists the options.\n",
                     Join(ShippedScenarios(), ", "));
}

}  // namespace

Status RunCommand(const std::vector<std::string>& words) {
  const std::vector<Command> commands = Commands();
  const std::string name = words.empty() ? "" : words.front();
  if (name == "help" && words.size() == 2) return RunCommand({words.back(), "--help"});
  if (name == "--help" || name == "-h" || name == "help") return Print(Overview(commands));
  if (name == "--version") return Print(fmt::format("feedbench {}\n", Version()));

  std::vector<std::string> names;
  for (const auto& [syntax, run] : commands) {
    names.push_back(syntax.command);
    if (syntax.command != name) continue;
    const std::vector<std::string> rest(words.begin() + 1, words.end());
    if (run == nullptr) return BecomeProgram(kServerProgram, rest);
    ASSIGN_OR_RETURN(const Arguments arguments, Arguments::Parse(syntax, rest));
    return arguments.help() ? Print(*arguments.help()) : run(name, arguments);
  }
  return UsageError("{}; expected {}\nSee `feedbench --help`.",
                    name.empty() ? "no command" : fmt::format("unknown command '{}'", name),
                    JoinWords(names, "or"));
}

}  // namespace feedbench
