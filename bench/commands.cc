#include "bench/commands.h"

#include <algorithm>
#include <filesystem>

#include "bench/analysis/training.h"
#include "bench/certificates.h"
#include "bench/decision_commands.h"
#include "bench/doctor/command.h"
#include "bench/dump.h"
#include "bench/experiment/child.h"
#include "bench/generate/generate.h"
#include "bench/generate/layouts.h"
#include "bench/gpu_check/command.h"
#include "bench/inspect.h"
#include "bench/measure.h"
#include "bench/outputs.h"
#include "bench/peers/command.h"
#include "bench/report/data_text.h"
#include "bench/report/json.h"
#include "bench/report/layout.h"
#include "bench/scenario.h"
#include "bench/scenario_file.h"
#include "bench/schema.h"
#include "common/command_line.h"
#include "common/machine.h"
#include "common/program.h"
#include "common/text.h"
#include "common/units.h"
#include "pipeline/dataset/open.h"
#include "pipeline/storage/location.h"
#include "protos/decision.pb.h"

namespace feedbench {
namespace {

Status MeasureCommand(const std::string& command, const Arguments& arguments) {
  ASSIGN_OR_RETURN(Scenario scenario, ResolveScenario(command, arguments));
  ASSIGN_OR_RETURN(const Outputs outputs, Outputs::Parse(arguments));
  // `stress` has clients of its own.
  ASSIGN_OR_RETURN(const std::unique_ptr<Job> job,
                   Job::Join(command, scenario, command != "stress"));
  if (job->reports()) RETURN_IF_ERROR(job->Settle(outputs.CheckWritable()));

  Result result;
  std::vector<RankTrace> traces;
  Status status = MeasureAndJudge(
      command, scenario, {*job, 0, outputs.options().trace().empty() ? nullptr : &traces, true},
      result);
  if (result.runs().empty() || !job->reports()) return status;
  status.Update(outputs.Publish(result, traces));
  status.Update(CheckThresholds(result));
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
  return Print(fmt::format("wrote {} to {} in {}\n",
                           Counted(static_cast<double>(dumped.samples), "sample"),
                           JoinWords(dumped.files, "and"), output.out()));
}

Status GenerateCommand(const std::string& /*command*/, const Arguments& arguments) {
  ASSIGN_OR_RETURN(const GenerateOptions options, ResolveGeneration(arguments));
  if (options.out().empty()) return UsageError("generate needs --out URL");
  ASSIGN_OR_RETURN(const uint64_t bytes, Generate(options, Progress()));
  const std::string what =
      MakesRecords(options)
          ? Counted(options.samples(), "record")
          : fmt::format("{} in {}", Counted(options.samples(), "image"),
                        Counted(std::min(options.classes(), options.samples()), "class"));
  std::string reading = Join(AsOptions(ReadingSettings(options), "serve"), " ");
  std::ranges::replace(reading, '=', ' ');
  return Print(fmt::format("wrote {}, {}, to {}\n{}", what, FormatBytes(static_cast<double>(bytes)),
                           options.out(),
                           reading.empty() ? "" : fmt::format("Read them with {}.\n", reading)));
}

Status CertsCommand(const std::string& /*command*/, const Arguments& arguments) {
  ASSIGN_OR_RETURN(const CertsOptions options, arguments.Get<CertsOptions>());
  ASSIGN_OR_RETURN(const OutputOptions output, arguments.Get<OutputOptions>());
  if (output.out().empty()) return UsageError("certs needs --out DIR");
  ASSIGN_OR_RETURN(const TestCredentials made,
                   MakeCredentials({options.hosts().begin(), options.hosts().end()},
                                   static_cast<int>(options.days())));
  RETURN_IF_ERROR(WriteCredentials(made, output.out()));
  return Print(fmt::format(
      "wrote ca.pem, server.pem, server.key, client.pem, client.key and token in {0}\n"
      "serve with:   --tls-cert {1}server.pem --tls-key {1}server.key --token-file {1}token\n"
      "connect with: --tls-ca {1}ca.pem --token-file {1}token\n",
      output.out(), (std::filesystem::path(output.out()) / "").native()));
}

// It replaces an earlier index, and nothing else.
Status WriteIndexTo(const std::string& url, const Dataset& dataset, const Scenario& scenario) {
  const StoreOptions options = StoreOptionsOf(scenario);
  const auto [folder, name] = SplitLastPart(url);
  if (name.empty()) return UsageError("--write-index needs the name of a file");
  ASSIGN_OR_RETURN(const std::unique_ptr<Writer> writer, OpenWriter(folder, options));
  if (const Status earlier = IndexFile::Open(url, options).status();
      !earlier.ok() && !absl::IsNotFound(earlier)) {
    return Error(StatusCode::kAlreadyExists, "not replacing {}: {}\nName a new file.",
                 Printable(url), FirstLine(Message(earlier)));
  }
  std::string contents;
  RETURN_IF_ERROR(ExportIndex(dataset, AppendTo(contents)));
  return writer->Write(name, AsBytes(contents));
}

Status InspectCommand(const std::string& command, const Arguments& arguments) {
  ASSIGN_OR_RETURN(const Scenario scenario, ResolveScenario(command, arguments));
  ASSIGN_OR_RETURN(const Outputs outputs, Outputs::Parse(arguments));
  ASSIGN_OR_RETURN(const InspectOptions options, arguments.Get<InspectOptions>());
  if (scenario.data().empty()) return UsageError("inspect needs --data URL");
  RETURN_IF_ERROR(outputs.CheckWritable());
  ASSIGN_OR_RETURN(const Dataset dataset, OpenDataset(scenario, Progress()));
  if (!options.write_index().empty())
    RETURN_IF_ERROR(WriteIndexTo(options.write_index(), dataset, scenario));
  ASSIGN_OR_RETURN(const Inspection inspection, Inspect(dataset, options.check(), Progress()));
  std::string text = RenderInspection(scenario.data(), inspection);
  if (!options.write_index().empty())
    text += fmt::format("Wrote the index, of {}, to {}.\n",
                        Counted(static_cast<double>(dataset.index->samples.size()), "sample"),
                        options.write_index());
  RETURN_IF_ERROR(
      Outputs::Publish({{outputs.options().json(), [&] { return RenderJson(inspection); }}}, text));
  if (!options.check() || inspection.bad().empty()) return {};
  return Error(StatusCode::kDataLoss, "the check found {}, such as {}",
               Counted(inspection.bad_size(), "bad sample"), inspection.bad(0));
}

struct Command {
  Syntax syntax;
  // Null for `serve`, which is another program.
  Status (*run)(const std::string& command, const Arguments& arguments);
};

std::vector<Command> Commands() {
  const std::vector measuring = {Scenario::descriptor(), OutputOptions::descriptor()};
  const auto with = [&](const google::protobuf::Descriptor* own) {
    return std::vector{own, measuring[0], measuring[1]};
  };
  return {
      {{"run", "Compares local with remote loading, and names the stage that limits each.",
        "feedbench run --data /data/imagenet/train --step 50ms --json result.json", measuring,
        true},
       MeasureCommand},
      {{"doctor",
        "Says what will limit or break a run on this host, and what to do about it.",
        "feedbench doctor --data /data/train --server loader:50051",
        {Scenario::descriptor()},
        true},
       DoctorCommand},
      {{"gpu-check",
        "Tests and times the GPU feed, and a real model with local and remote loading.",
        "feedbench gpu-check --json gpu-check.json", measuring},
       GpuCheckCommand},
      {{"serve", "Runs a loader server."}, nullptr},
      {{"net", "Measures the transport alone: raw TCP, our gRPC stream, and plain gRPC.",
        "feedbench net --batch-bytes 1MB,10MB --connections 1,4 --tls off,on", measuring, true},
       MeasureCommand},
      {{"stress", "Steps up the clients of a server, and finds where it stops keeping up.",
        "feedbench stress --server loader:50051 --clients 1,8,64 --link rtt=17ms,reset=1s",
        measuring, true},
       MeasureCommand},
      {{"storage", "Measures the store alone, and finds the concurrency that saturates it.",
        "feedbench storage --data s3://bucket/shards --concurrency 8,32,128 --read-bytes 8MiB",
        measuring, true},
       MeasureCommand},
      {{"peers", "Runs other loaders beside ours, on the same data, links and step.",
        "feedbench peers --data /data/train --loaders pytorch,webdataset,dali --html peers.html",
        measuring, true},
       PeersCommand},
      {{"plan", "Predicts a result under other settings, or sizes the loading for many GPUs.",
        "feedbench plan result.json --gpus 64 --step 200ms --gpu-node vcpus=96,gpus=8,link=100Gbit",
        with(PlanOptions::descriptor()), false,
        "What `feedbench run --json` wrote; the options of `run` say what is to change"},
       PlanCommand},
      {{"sweep", "Runs a grid of settings, and goes on from where it was interrupted.",
        "feedbench sweep --workers 2,4,8 --payload uint8,encoded --sweep link.rtt=1ms/17ms",
        with(SweepOptions::descriptor()), true},
       StudyCommand},
      {{"tune", "Finds the cheapest settings that reach a target, or the most ranks that hold it.",
        "feedbench tune --data /data/train --server loader:50051 --step 120ms",
        with(TuneOptions::descriptor()), true},
       StudyCommand},
      {{"validate",
        "Tests the defaults, the verdicts and `plan` on random settings, and under faults.",
        "feedbench validate --draws 200 --fault-schedules 1000 --json validation.json",
        with(ValidateOptions::descriptor()), true},
       StudyCommand},
      {{"compare",
        "Tells whether a result has regressed from earlier ones, and in which stage.",
        "feedbench compare monday.json tuesday.json today.json --threshold 10%",
        {OutputOptions::descriptor(), CompareOptions::descriptor()},
        false,
        "One or more baselines, and then the new result"},
       CompareCommand},
      {{"report",
        "Draws results on a page, by default report.html, or exports them.",
        "feedbench report result.json --html page.html --csv figures.csv",
        {OutputOptions::descriptor()},
        false,
        "What --json wrote"},
       ReportCommand},
      {{"inspect",
        "Describes a dataset, checks its samples, or writes its index.",
        "feedbench inspect --data '/data/train-{000..127}.tar' --check",
        {Scenario::descriptor(), OutputOptions::descriptor(), InspectOptions::descriptor()},
        true},
       InspectCommand},
      {{"dump", "Writes one unshuffled epoch as NumPy arrays.",
        "feedbench dump --data /data/imagenet/val --transform eval --out arrays", measuring, true},
       DumpCommand},
      {{"generate",
        "Writes a synthetic dataset, or a scenario's: images of several kinds, or records.",
        "feedbench generate --out s3://bucket/synthetic --format webdataset --samples 50000",
        {GenerateOptions::descriptor(), Scenario::descriptor()},
        true},
       GenerateCommand},
      {{"certs",
        "Makes a test authority, a server's and a client's certificate, and a token.",
        "feedbench certs --out certs --hosts loader,10.0.0.7",
        {OutputOptions::descriptor(), CertsOptions::descriptor()}},
       CertsCommand},
      {{"schema", "Prints a JSON Schema of scenario files, for editors.",
        "feedbench schema > scenario.schema.json"},
       [](const std::string&, const Arguments&) { return Print(ScenarioSchema()); }},
  };
}

std::string Overview(const std::vector<Command>& commands) {
  std::string text =
      "Benchmarks local against remote data loading.\nUsage: feedbench COMMAND [OPTIONS], or "
      "feedbench --version\n\n";
  for (const Command& command : commands) {
    text += fmt::format("  {:<11}{}\n", command.syntax.command, command.syntax.summary);
  }
  return text + "\n" +
         Paragraph(fmt::format("Shipped scenarios: {}.", Join(ShippedScenarios(), ", "))) +
         "`feedbench COMMAND --help` lists the options.\n";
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
    if (run == nullptr) return BecomeProgram(Program::Beside(kServerProgram, rest));
    ASSIGN_OR_RETURN(const Arguments arguments, Arguments::Parse(syntax, rest));
    return arguments.help() ? Print(*arguments.help()) : run(name, arguments);
  }
  return UsageError("{}; expected {}\nSee `feedbench --help`.",
                    name.empty() ? "no command" : fmt::format("unknown command '{}'", name),
                    JoinWords(names, "or"));
}

}  // namespace feedbench
