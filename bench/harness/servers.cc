#include "bench/harness/servers.h"

#include <unistd.h>

#include <algorithm>
#include <utility>

#include "bench/harness/certificates.h"
#include "common/machine.h"
#include "common/secrets.h"
#include "pipeline/pipeline.h"
#include "trainer_client/source/tls_diagnosis.h"

namespace feedbench::bench {
namespace {

constexpr std::string_view kReady = "listening on ";

StatusOr<Access> AccessOf(const Scenario& scenario, bool tls) {
  Access access;
  access.set_tls(tls);
  ASSIGN_OR_RETURN(*access.mutable_authorities(),
                   ReadAuthorities(scenario.remote().tls_ca(), "--tls-ca"));
  ASSIGN_OR_RETURN(const Identity identity,
                   ReadIdentity(scenario.remote().tls_cert(), scenario.remote().tls_key()));
  access.set_certificate(identity.certificate);
  access.set_key(identity.key);
  ASSIGN_OR_RETURN(*access.mutable_token(), ReadToken(scenario.remote().token_file()));
  return access;
}

Target TargetAt(const std::string& name, const Address& address, const std::string& tls_name) {
  Target target;
  target.set_name(name);
  target.set_address(address.ToString());
  target.set_tls_name(tls_name);
  return target;
}

Status Unreached(const Route& route, const Target& target, Status failure) {
  if (absl::IsUnavailable(failure)) {
    if (Status tls = trainer_client::DiagnoseTls(route.access(), target); !tls.ok())
      failure = std::move(tls);
  }
  if (absl::IsUnauthenticated(failure)) return Annotate(failure, "the server at " + target.name());
  return Error(
      StatusCode::kUnavailable,
      "cannot reach a loader server at {}: {}\nCheck that `feedbench serve` is running there.",
      target.name(), Message(failure));
}

bool IsIpv6(std::string_view address) { return address.starts_with('['); }

}  // namespace

StatusOr<Servers> Servers::Find(const Scenario& scenario) {
  Servers servers;
  ASSIGN_OR_RETURN(*servers.route_.mutable_access(),
                   AccessOf(scenario, scenario.remote().tls() == "on"));
  for (const std::string& text : scenario.remote().server()) {
    ASSIGN_OR_RETURN(const Address address, Address::Parse(text));
    RETURN_IF_ERROR(servers.AddAllAt(
        address, scenario.remote().has_tls_name() ? scenario.remote().tls_name() : address.host));
  }
  return servers;
}

StatusOr<Servers> Servers::Start(const Scenario& scenario, std::vector<std::string> arguments) {
  Servers servers;
  Access& access = *servers.route_.mutable_access();
  ASSIGN_OR_RETURN(access, AccessOf(scenario, scenario.remote().tls() == "on"));
  arguments.insert(arguments.end(), {"--listen", "127.0.0.1:0", "--log-level", "off"});
  std::optional<MemoryFile> identity;
  if (access.tls()) {
    ASSIGN_OR_RETURN(identity, NewServerIdentity(access));
    arguments.insert(arguments.end(),
                     {"--tls-cert", identity->path(), "--tls-key", identity->path()});
  }
  for (uint32_t i = 0; i < std::max(scenario.remote().server_count(), 1U); ++i) {
    ASSIGN_OR_RETURN(const Address address, servers.Spawn(arguments));
    // Their reads size themselves within that limit, and all cross the emulator in this process.
    if (scenario.input().has_storage_link())
      servers.children_.back()->ShareOpenFiles(std::max(scenario.remote().server_count(), 1U));
    RETURN_IF_ERROR(servers.AddAllAt(address, address.host));
  }
  return servers;
}

std::optional<std::string> Servers::Fate() {
  for (const std::unique_ptr<Child>& child : children_) {
    if (std::optional<std::string> fate = child->Fate()) return fate;
  }
  return std::nullopt;
}

Status Servers::AddAllAt(const Address& address, const std::string& tls_name) {
  ASSIGN_OR_RETURN(const std::vector<Address> addresses, AllAddresses(address));
  std::vector<Target> silent;
  std::vector<std::string> answered;
  Status failure;
  for (const Address& each : addresses) {
    if (!route_.access().token().empty() && !route_.access().tls() &&
        !IsLoopback(each).value_or(false)) {
      return UsageError("the token would go to {} in the clear\nPass --tls-ca, or unset {}.",
                        address.host, kTokenVariable);
    }
    Target target = TargetAt((addresses.size() > 1 ? each : address).ToString(), each, tls_name);
    if (each.host != address.host) target.set_lookup(address.ToString());
    const Status status = Add(target);
    if (status.ok()) {
      answered.push_back(target.address());
      continue;
    }
    RETURN_IF_ERROR(absl::IsUnavailable(status) ? Status() : status);
    failure.Update(status);
    silent.push_back(target);
  }
  if (answered.empty()) return failure;
  // These may yet come up. One of the other family is more likely a live server's second address.
  for (const Target& target : silent) {
    if (std::ranges::count(answered, IsIpv6(target.address()), IsIpv6) > 0)
      *route_.add_servers() = target;
  }
  return {};
}

Status Servers::Add(const Target& target) {
  trainer_client::ServerClient client(route_, target);
  StatusOr<trainer_client::ServerProbe> probe = client.Probe();
  if (!probe.ok()) return Unreached(route_, target, probe.status());
  const ServerDescription& server = probe->description;
  if (server.pipeline_version() != pipeline::kPipelineVersion) {
    return Error(
        StatusCode::kFailedPrecondition,
        "the server at {} runs feedbench {}, whose batches differ from those of this one, {}",
        target.name(), server.host().feedbench_version(), Version());
  }
  const auto instance = [](const Member& member) { return member.probe.description.instance(); };
  if (std::ranges::count(members_, server.instance(), instance) > 0) return {};
  *route_.add_servers() = target;
  route_.set_round_trip_seconds(
      std::max(route_.round_trip_seconds(), ToSeconds(probe->round_trip)));
  members_.push_back({target.name(), *std::move(probe), std::move(client)});
  return {};
}

StatusOr<Address> Servers::Spawn(const std::vector<std::string>& arguments) {
  ASSIGN_OR_RETURN(std::unique_ptr<Child> spawned,
                   Child::Spawn(Program::Beside(kServerProgram, arguments), STDOUT_FILENO));
  Child& server = *children_.emplace_back(std::move(spawned));
  std::string line;
  for (uint8_t byte = 0; server.channel().ReceiveSome({&byte, 1}) == 1 && byte != '\n';) {
    line += static_cast<char>(byte);
  }
  if (line.starts_with(kReady)) return Address::Parse(line.substr(kReady.size()));
  return Error(StatusCode::kInternal, "the loader server did not start: {}",
               server.Fate().value_or("it printed " + line));
}

}  // namespace feedbench::bench
