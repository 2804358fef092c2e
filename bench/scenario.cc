#include "bench/scenario.h"

#include <algorithm>
#include <array>

#include <google/protobuf/util/message_differencer.h>

#include "bench/generate/generate.h"
#include "bench/scenario_file.h"
#include "bench/scenario_training.h"
#include "bench/sweep.h"
#include "common/link/settings.h"
#include "common/socket.h"
#include "common/text.h"
#include "pipeline/transform/transform.h"

namespace feedbench {
namespace {

constexpr std::array<uint32_t, 5> kUsualClients = {1, 2, 4, 8, 16};

Status ResolveMode(std::string_view command, Scenario& scenario) {
  const bool server_has_data = !scenario.server().empty() && scenario.data().empty();
  bool local = HasMode(scenario, "local");
  bool remote = HasMode(scenario, "remote");
  if (scenario.mode().empty()) {
    remote = command == "run" || command == "net" || command == "stress" ||
             scenario.has_server_count() || !scenario.server().empty();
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
  scenario.clear_server_count();
  scenario.clear_server_timeout_seconds();
  scenario.clear_tls();
  ClearCredentials(scenario);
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
  rest.clear_storage_link();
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

bool HasTlsFiles(const Scenario& scenario) {
  return scenario.has_tls_ca() || scenario.has_tls_cert() || scenario.has_tls_key() ||
         scenario.has_tls_name();
}

Status ResolveServers(Scenario& scenario) {
  if (scenario.server().empty()) {
    if (!scenario.dataset().empty()) return UsageError("--dataset needs --server");
    if (!HasTlsFiles(scenario) && !scenario.has_token_file()) return {};
    return UsageError(
        "certificates and a token are for --server\n"
        "To measure TLS with a server on loopback, pass only --tls on.");
  }
  if (scenario.has_server_count())
    return UsageError("--server-count conflicts with --server; give one of them");
  if (HasTlsFiles(scenario) && !scenario.has_tls()) scenario.set_tls("on");
  if (HasTlsFiles(scenario) && !UsesTls(scenario))
    return UsageError("--tls off conflicts with the other --tls options");
  if (scenario.data().empty()) RETURN_IF_ERROR(CheckNothingReadsHere(scenario));
  for (const std::string& server : scenario.server())
    RETURN_IF_ERROR(Annotate(Address::Parse(server).status(), "--server"));
  return {};
}

Status ResolveLinks(Scenario& scenario) {
  if (scenario.has_link())
    RETURN_IF_ERROR(Annotate(ResolveLink(*scenario.mutable_link()), "--link"));
  if (!scenario.has_storage_link()) return {};
  return Annotate(ResolveLink(*scenario.mutable_storage_link()), "--storage-link");
}

// Its clients are many, so each asks for little, and none sizes itself.
Status ResolveStress(Scenario& scenario) {
  auto& clients = *scenario.mutable_clients();
  if (scenario.has_soak_seconds() && (clients.size() != 1 || scenario.repeats() != 1)) {
    return UsageError("--soak holds one count of clients once\nGive one, such as --clients 16.");
  }
  if (clients.empty()) clients.Add(kUsualClients.begin(), kUsualClients.end());
  SortUnique(clients);
  if (!scenario.has_prefetch()) scenario.set_prefetch(scenario.has_arrival_rate() ? 4 : 2);
  if (!scenario.has_connections()) scenario.set_connections(1);
  scenario.set_device("none");
  scenario.set_isolate(false);
  return {};
}

// A scenario's recipe for its data gives way to data that is already somewhere.
Status ResolveRecipe(Scenario& scenario) {
  if (!scenario.generate().out().empty())
    return UsageError("generate: out is only for `feedbench generate`");
  if (scenario.data().empty() && scenario.server().empty()) {
    if (scenario.has_until_accuracy() && !scenario.generate().has_kind())
      scenario.mutable_generate()->set_kind("learnable");
    return {};
  }
  if (scenario.data().empty() && scenario.has_generate()) {
    scenario.clear_format();
    scenario.clear_image_field();
    scenario.clear_record_bytes();
  }
  scenario.clear_generate();
  scenario.clear_scale();
  return {};
}

}  // namespace

StatusOr<Scenario> GatherScenario(std::string_view command, const Arguments& arguments) {
  Scenario scenario;
  ApplyPresets(scenario);
  ApplyOwnPresets(command, scenario);
  const bool sweeps = command == "net" || command == "sweep" || command == "peers";
  const auto apply = [&](const std::vector<Assignment>& assignments) {
    return sweeps ? ApplySweeping(command, assignments, scenario)
                  : ApplySettings(assignments, scenario);
  };
  if (!arguments.scenario().empty()) {
    ASSIGN_OR_RETURN(const std::vector<Assignment> file, LoadScenarioFile(arguments.scenario()));
    RETURN_IF_ERROR(apply(file));
    const auto key = [](const Assignment& assignment) { return NormalKey(assignment.key); };
    if (const auto given = std::ranges::find(file, "transform", key); given != file.end()) {
      RETURN_IF_ERROR(Annotate(ResolveTransform(scenario), given->origin));
    }
    ApplyPresets(scenario, /*sparing=*/command);
  }
  const std::vector<Assignment> options = arguments.For(scenario);
  RETURN_IF_ERROR(apply(options));
  if (scenario.has_until_accuracy() && Gives(options, "duration")) {
    return UsageError("--until-accuracy ends by --epochs, and takes no --duration");
  }
  if ((Gives(options, "generate") || Gives(options, "scale")) &&
      !(scenario.data().empty() && scenario.server().empty())) {
    return UsageError(
        "--generate and --scale are for a generated set, and not for --data or --server\n"
        "To use less of the data, pass --max-samples.");
  }
  return scenario;
}

Status CompleteScenario(std::string_view command, Scenario& scenario) {
  if (scenario.has_rendezvous())
    RETURN_IF_ERROR(Annotate(Address::Parse(scenario.rendezvous()).status(), "--rendezvous"));
  RETURN_IF_ERROR(Annotate(ResolveTransform(scenario), "--transform"));
  RETURN_IF_ERROR(ResolveMode(command, scenario));
  RETURN_IF_ERROR(ResolveRecipe(scenario));
  RETURN_IF_ERROR(ResolveServers(scenario));
  RETURN_IF_ERROR(ResolveLinks(scenario));
  if (command == "stress") RETURN_IF_ERROR(ResolveStress(scenario));
  return ResolveTraining(scenario);
}

StatusOr<Scenario> ResolveScenario(std::string_view command, const Arguments& arguments) {
  ASSIGN_OR_RETURN(Scenario scenario, GatherScenario(command, arguments));
  RETURN_IF_ERROR(CompleteScenario(command, scenario));
  return scenario;
}

std::vector<std::string> DifferingKeys(const Scenario& a, const Scenario& b) {
  std::vector<std::string> keys;
  for (int i = 0; i < Scenario::descriptor()->field_count(); ++i) {
    const google::protobuf::FieldDescriptor* field = Scenario::descriptor()->field(i);
    if (!google::protobuf::util::MessageDifferencer().CompareWithFields(a, b, {field}, {field}))
      keys.push_back(SettingKey(*field));
  }
  return keys;
}

void ClearCredentials(Scenario& scenario) {
  scenario.clear_tls_ca();
  scenario.clear_tls_cert();
  scenario.clear_tls_key();
  scenario.clear_tls_name();
  scenario.clear_token_file();
}

StatusOr<GenerateOptions> ResolveGeneration(const Arguments& arguments) {
  Scenario scenario;
  if (!arguments.scenario().empty()) {
    ASSIGN_OR_RETURN(const std::vector<Assignment> file, LoadScenarioFile(arguments.scenario()));
    RETURN_IF_ERROR(ApplySettings(file, scenario));
    if (!scenario.has_generate())
      return UsageError("{} has no `generate` key to describe its data", arguments.scenario());
  }
  RETURN_IF_ERROR(ApplySettings(arguments.For(scenario), scenario));

  GenerateOptions options = WithPresets(scenario.generate());
  RETURN_IF_ERROR(ApplySettings(arguments.For(options), options));
  // A count that is given is meant as it is.
  if (Gives(arguments.For(options), "samples") && !Gives(arguments.For(scenario), "scale"))
    return options;
  return scenario.has_scale() ? Scaled(options, scenario.scale()) : options;
}

void SortUnique(google::protobuf::RepeatedField<uint32_t>& values) {
  std::sort(values.begin(), values.end());
  values.erase(std::unique(values.begin(), values.end()), values.end());
}

bool UsesTls(const Scenario& scenario) {
  const std::vector<SweepPoint> points =
      SweepPoints("net", scenario).value_or(std::vector<SweepPoint>());
  return std::ranges::any_of(points,
                             [](const SweepPoint& point) { return point.scenario.tls() == "on"; });
}

bool HasMode(const Scenario& scenario, std::string_view mode) {
  return std::ranges::count(scenario.mode(), mode) > 0;
}

}  // namespace feedbench
