#include "bench/scenario.h"

#include <algorithm>

#include "bench/scenario_file.h"
#include "common/socket.h"
#include "common/text.h"
#include "pipeline/transform/transform.h"

namespace feedbench {
namespace {

constexpr int kMostGpus = 128;

Status ResolveMode(std::string_view command, Scenario& scenario) {
  const bool server_has_data = !scenario.server().empty() && scenario.data().empty();
  bool local = HasMode(scenario, "local");
  bool remote = HasMode(scenario, "remote");
  if (scenario.mode().empty()) {
    remote = command == "run" || command == "net" || !scenario.server().empty();
    local = command == "run" ? !server_has_data : !remote;
  }
  if (command == "dump" && local && remote) return UsageError("dump takes one --mode");
  if (local && server_has_data) {
    return UsageError("local loading needs --data: the server's dataset as this host sees it");
  }
  scenario.clear_mode();
  if (local) scenario.add_mode("local");
  if (remote) scenario.add_mode("remote");
  if (remote) return {};
  // So that the result does not claim what played no part.
  scenario.clear_server();
  scenario.clear_dataset();
  scenario.clear_server_workers();
  scenario.clear_connections();
  scenario.clear_link();
  scenario.mutable_throttle()->clear_network();
  if (scenario.throttle().ByteSizeLong() == 0) scenario.clear_throttle();
  return {};
}

// Without --data, only the server reads, and it was told how when it started.
Status CheckNothingReadsHere(const Scenario& scenario) {
  Scenario rest = scenario;
  rest.clear_classes();
  rest.clear_max_samples();
  rest.clear_cache();
  rest.clear_direct_io();
  const std::vector<std::string> options = AsOptions(rest, "serve");
  if (options.empty()) return {};
  return UsageError("without --data, {} belongs to `feedbench serve`",
                    Split(options.front(), '=').front());
}

Status ResolveTransform(Scenario& scenario) {
  if (scenario.transform().empty()) scenario.set_transform("none");
  const StatusOr<Transform> transform = Transform::Parse(scenario.transform());
  if (transform.ok()) scenario.set_transform(transform->text);
  return transform.status();
}

Status CheckServer(const Scenario& scenario) {
  if (scenario.server_size() > 1) return UsageError("--server takes one address in this version");
  if (scenario.server().empty()) {
    return scenario.dataset().empty() ? Status() : UsageError("--dataset needs --server");
  }
  if (scenario.data().empty()) RETURN_IF_ERROR(CheckNothingReadsHere(scenario));
  return Annotate(Address::Parse(scenario.server(0)).status(), "--server");
}

bool IsDevice(std::string_view name) {
  for (int index = 0; index < kMostGpus; ++index) {
    if (name == fmt::format("cuda:{}", index)) return true;
  }
  return name.empty() || name == "cuda" || name == "cpu" || name == "none";
}

Status ResolveDevice(Scenario& scenario) {
  scenario.set_device(Lowercase(scenario.device()));
  if (!IsDevice(scenario.device())) {
    return UsageError("--device: unknown value '{}'; expected cuda, cuda:N, cpu or none",
                      scenario.device());
  }
  if (scenario.device() == "none" && scenario.throttle().has_feed()) {
    return UsageError("with --device none there is no feed to throttle");
  }
  return {};
}

}  // namespace

StatusOr<Scenario> ResolveScenario(std::string_view command, const Arguments& arguments) {
  Scenario scenario;
  ApplyPresets(scenario);
  // It has a dozen or more runs.
  if (command == "storage") scenario.set_duration_seconds(1);
  if (!arguments.scenario().empty()) {
    ASSIGN_OR_RETURN(const std::vector<Assignment> file, LoadScenarioFile(arguments.scenario()));
    RETURN_IF_ERROR(ApplySettings(file, scenario));
    const auto key = [](const Assignment& assignment) { return NormalKey(assignment.key); };
    if (const auto given = std::ranges::find(file, "transform", key); given != file.end()) {
      RETURN_IF_ERROR(Annotate(ResolveTransform(scenario), given->origin));
    }
    ApplyPresets(scenario, /*sparing=*/command);
  }
  RETURN_IF_ERROR(arguments.ApplyTo(scenario));
  if (scenario.step_seconds() == 0) scenario.clear_step_seconds();
  RETURN_IF_ERROR(Annotate(ResolveTransform(scenario), "--transform"));

  RETURN_IF_ERROR(ResolveMode(command, scenario));
  RETURN_IF_ERROR(CheckServer(scenario));
  RETURN_IF_ERROR(ResolveDevice(scenario));
  return scenario;
}

bool HasMode(const Scenario& scenario, std::string_view mode) {
  return std::ranges::count(scenario.mode(), mode) > 0;
}

}  // namespace feedbench
