#include "bench/experiment/experiment.h"

#include <algorithm>
#include <ctime>
#include <set>
#include <utility>

#include <fmt/chrono.h>

#include "bench/experiment/comparison.h"
#include "bench/experiment/trainer_program.h"
#include "bench/peers/preparation.h"
#include "bench/result_file.h"
#include "bench/scenario.h"
#include "bench/sweep.h"
#include "common/interrupt.h"
#include "common/text.h"
#include "pipeline/pipeline.h"

namespace feedbench {
namespace {

// With only the settings that make a difference to it.
std::string RunName(const std::string& transport, std::vector<std::string> settings) {
  std::erase_if(settings, [&](const std::string& setting) {
    return (transport != "grpc" && setting.starts_with("chunk_bytes=")) ||
           (transport == "tcp" && setting.starts_with("tls="));
  });
  settings.insert(settings.begin(), transport);
  return Join(settings, " ");
}

Comparison::Arm TransportArm(const SweepPoint& point, const Site& site, const std::string& name) {
  Comparison::Arm arm{TransportTrial(point.scenario, site, name),
                      {.name = RunName(name, point.settings)}};
  Transport& transport = arm.observed.transport.emplace();
  transport.set_name(name);
  transport.set_batch_bytes(arm.trial.open().order().blank_bytes());
  if (name == "grpc") transport.set_chunk_bytes(point.scenario.chunk_bytes());
  transport.set_tls(name != "tcp" && arm.trial.route().access().tls());
  return arm;
}

// Of every rank, if all found the same data.
StatusOr<std::vector<ServerDescription>> AllServers(const Site& site, Job& job) {
  Findings findings;
  findings.set_fingerprint(site.dataset.fingerprint());
  findings.set_held_out_fingerprint(site.held_out.fingerprint());
  findings.mutable_servers()->Add(site.servers.begin(), site.servers.end());
  return job.Compare(findings);
}

uint32_t WorkersOf(std::span<const Placement> ranks) {
  uint32_t workers = 0;
  for (const Placement& place : ranks) workers += place.workers();
  return workers;
}

StatusOr<std::unique_ptr<Testbed>> OpenTestbed(Scenario& scenario, Job& job,
                                               const Progress& progress) {
  const bool usual_workers = !scenario.has_workers();
  // Each launched rank starts a server of its own, which gets its share of the host.
  if (job.launched() && scenario.server().empty() && HasMode(scenario, "remote") &&
      !scenario.has_server_workers()) {
    scenario.set_server_workers(WorkersOf(job.own()));
  }
  std::unique_ptr<Testbed> testbed;
  RETURN_IF_ERROR(job.OpenInTurn([&]() -> Status {
    ASSIGN_OR_RETURN(testbed, Testbed::ForData(scenario, progress, job.ShareOfHost()));
    return {};
  }));
  if (usual_workers) scenario.set_workers(job.FirstHostWorkers());
  return testbed;
}

// Ours in each of the scenario's modes, and its peers if it names any.
Status CompareLoaders(std::string_view command, Scenario scenario, const Occasion& occasion,
                      Result& result) {
  Job& job = occasion.job;
  ASSIGN_OR_RETURN(const Program trainer, TrainerFor(scenario, result));
  const Progress progress;
  ASSIGN_OR_RETURN(const std::unique_ptr<Testbed> testbed, OpenTestbed(scenario, job, progress));
  testbed->MeterEnergy(scenario.device() == "none" ? std::vector<std::string>()
                                                   : job.FirstHostGpus());
  const Site& site = testbed->site();
  ASSIGN_OR_RETURN(const std::vector<ServerDescription> servers, AllServers(site, job));
  ASSIGN_OR_RETURN(std::vector<Peer> peers, PreparePeers(scenario, *testbed, job, progress));
  Comparison comparison(scenario, occasion, trainer, *testbed, progress);
  for (const std::string& mode : scenario.mode()) {
    comparison.Add({LoadingTrial(scenario, site, mode),
                    {.name = mode,
                     .among_peers = !peers.empty(),
                     .trainer_workers = WorkersOf(job.placement()),
                     .server_workers = ServerWorkers(scenario, servers)}});
  }
  for (Peer& peer : peers)
    comparison.Add({.trial = peer.trial(),
                    .observed = {.name = peer.row().name(), .among_peers = true},
                    .peer = &peer});
  BeginResult(command, job, result);
  for (const ServerDescription& server : servers) *result.add_hosts() = server.host();
  *result.mutable_dataset() = site.dataset;
  if (scenario.has_until_accuracy()) *result.mutable_held_out() = site.held_out;
  return comparison.Run(result);
}

}  // namespace

void BeginResult(std::string_view command, const Job& job, Result& result) {
  result.set_format_version(kResultVersion);
  result.set_command(std::string(command));
  result.set_started_at(fmt::format("{:%FT%TZ}", fmt::gmtime(std::time(nullptr))));
  job.Describe(result);
  CatchInterrupts();
}

Status CompareLoading(Scenario scenario, const Occasion& occasion, Result& result) {
  return CompareLoaders("run", std::move(scenario), occasion, result);
}

Status ComparePeers(Scenario scenario, const Occasion& occasion, Result& result) {
  return CompareLoaders("peers", std::move(scenario), occasion, result);
}

Status CompareTransports(Scenario scenario, const Occasion& occasion, Result& result) {
  Job& job = occasion.job;
  ASSIGN_OR_RETURN(const std::vector<SweepPoint> points, SweepPoints("net", scenario));
  for (const SweepPoint& point : points) {
    RETURN_IF_ERROR(CheckOrder(TransportTrial(point.scenario, {}, "grpc").open().order()));
  }
  Scenario without_device = scenario;
  without_device.set_device("none");
  ASSIGN_OR_RETURN(const Program trainer, TrainerFor(without_device, result));
  const Progress progress;
  ASSIGN_OR_RETURN(const std::unique_ptr<Testbed> testbed, Testbed::ForTransport(scenario));
  const Site& site = testbed->site();
  ASSIGN_OR_RETURN(const std::vector<ServerDescription> servers, AllServers(site, job));
  scenario.set_isolate(false);
  Comparison comparison(scenario, occasion, trainer, *testbed, progress);
  std::set<std::string> names;
  for (const SweepPoint& point : points) {
    if (point.scenario.tls() == "off" && site.route.access().tls() && site.plain_address.empty()) {
      return UsageError(
          "--tls off,on needs a server that also has a port without TLS\nStart it with "
          "--plain-port.");
    }
    // grpc goes first, because only it can carry the reason for a refusal.
    std::optional<size_t> grpc;
    for (const std::string transport : {"grpc", "tcp", "grpc-plain"}) {
      Comparison::Arm arm = TransportArm(point, site, transport);
      if (transport == "tcp" && site.raw_tcp_address.empty()) continue;
      if (!names.insert(arm.observed.name).second) continue;
      arm.follows = grpc;
      const size_t place = comparison.Add(std::move(arm));
      if (transport == "grpc") grpc = place;
    }
  }
  BeginResult("net", job, result);
  for (const ServerDescription& server : servers) *result.add_hosts() = server.host();
  *result.mutable_hosts(0)->mutable_network() = site.network;
  return comparison.Run(result);
}

}  // namespace feedbench
