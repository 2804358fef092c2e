#include "bench/experiment/testbed.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <utility>

#include "bench/experiment/offers.h"
#include "bench/generate/generate.h"
#include "bench/scenario.h"
#include "common/machine.h"
#include "common/text.h"
#include "pipeline/dataset/cache_control.h"
#include "pipeline/dataset/open.h"
#include "pipeline/pipeline.h"
#include "trainer_client/source/grpc_client.h"

namespace feedbench {
namespace {

constexpr std::string_view kReady = "listening on ";

// A connection keeps a sending and a receiving thread busy, so more than the cores can serve only
// add cost. At a distance, though, one is held to its socket buffer a round trip.
uint32_t DefaultConnections(const ServerProbe& server, const Scenario& scenario) {
  constexpr uint32_t kMost = 4;
  constexpr double kDistantSeconds = 0.002;
  if (ToSeconds(server.round_trip) + scenario.link().rtt_seconds() > kDistantSeconds) return kMost;
  const double cores =
      std::min(static_cast<double>(UsableCores()), server.description.host().cores());
  return std::clamp(static_cast<uint32_t>(cores / 2), 1U, kMost);
}

// Opaque records are delivered as they are.
Status FitToData(const DatasetSummary& dataset, Scenario& scenario) {
  if (!dataset.opaque()) return {};
  if ((scenario.transform() != "train" && scenario.transform() != "none") ||
      scenario.payload() == "float32") {
    return UsageError("opaque records take no transform, and no float32 payload");
  }
  scenario.set_transform("none");
  scenario.set_payload("uint8");
  return {};
}

}  // namespace

StatusOr<std::unique_ptr<Testbed>> Testbed::ForData(Scenario& scenario, const Progress& progress) {
  RETURN_IF_ERROR(CheckOrder(OrderOf(scenario)));
  auto testbed = std::make_unique<Testbed>();
  DatasetSummary& summary = testbed->site_.dataset;
  if (!scenario.server().empty()) {
    // A wrong address should not wait for a long listing.
    RETURN_IF_ERROR(testbed->Reach(scenario, {}));
  } else if (scenario.data().empty()) {
    ASSIGN_OR_RETURN(*scenario.mutable_data(), DefaultDataset(progress));
  }
  if (!scenario.data().empty()) {
    RETURN_IF_ERROR(testbed->OpenData(scenario, progress));
  }
  if (HasMode(scenario, "remote")) {
    progress.Show("starting a loader server");
    RETURN_IF_ERROR(testbed->PrepareServer(scenario));
  }
  RETURN_IF_ERROR(FitToData(summary, scenario));
  if (!scenario.has_workers()) scenario.set_workers(UsableCores());
  if (!scenario.has_reads_in_flight()) {
    scenario.set_reads_in_flight(DefaultReadsInFlight(summary.store()));
  }
  return testbed;
}

StatusOr<std::unique_ptr<Testbed>> Testbed::ForTransport(Scenario& scenario) {
  RETURN_IF_ERROR(CheckOrder(TransportTrial(scenario, {}, "grpc").open().order()));
  auto testbed = std::make_unique<Testbed>();
  RETURN_IF_ERROR(testbed->Reach(scenario, {"--raw-tcp-port", "0"}));
  if (const ServerDescription& server = testbed->site_.server; server.has_raw_tcp_port()) {
    const Address raw{testbed->server_address_.host, static_cast<uint16_t>(server.raw_tcp_port())};
    ASSIGN_OR_RETURN(testbed->site_.raw_tcp_address, testbed->PathTo(raw, scenario));
  }
  return testbed;
}

Status Testbed::Explain(const Status& failure) {
  if (!absl::IsUnavailable(failure)) return failure;
  std::string message(Message(failure));
  if (const std::optional<std::string> fate = server_ ? server_->Fate() : std::nullopt) {
    message = fmt::format("{}\n{}.", Split(message, '\n').front(), *fate);
  } else if (!links_.empty()) {
    message +=
        fmt::format("\n{} is the emulated link to {}.", site_.address, server_address_.ToString());
  }
  return {failure.code(), message};
}

Status Testbed::OpenData(const Scenario& scenario, const Progress& progress) {
  progress.Show("indexing " + scenario.data());
  ASSIGN_OR_RETURN(dataset_, OpenDataset(scenario, progress));
  site_.dataset = dataset_->summary;
  if (scenario.has_cache()) {
    progress.Show(fmt::format("making the cache {}", scenario.cache()));
    RETURN_IF_ERROR(PrepareCache(*dataset_).status());
  }
  index_file_ = Descriptor(memfd_create("feedbench-index", 0));
  if (!index_file_) return SystemError(errno, "making a memory file for the index");
  site_.data = scenario;
  site_.data.clear_format();
  site_.data.clear_image_field();
  site_.data.clear_label_field();
  site_.data.clear_record_bytes();
  site_.data.set_index(fmt::format("/proc/self/fd/{}", index_file_.get()));
  return ExportIndex(*dataset_,
                     [this](Bytes bytes) { return WriteAll(index_file_, bytes, "the index"); });
}

Status Testbed::PrepareServer(Scenario& scenario) {
  const uint32_t asked =
      scenario.has_server_workers() ? scenario.server_workers() : scenario.workers();
  if (scenario.server().empty()) {
    std::vector<std::string> arguments = AsOptions(site_.data, "serve");
    arguments.insert(arguments.end(), {"--data", "data=" + scenario.data(), "--workers",
                                       std::to_string(asked > 0 ? asked : UsableCores())});
    RETURN_IF_ERROR(Reach(scenario, std::move(arguments)));
  } else {
    ASSIGN_OR_RETURN(site_.dataset, ChooseOffer(server_address_.ToString(), site_.server, scenario,
                                                dataset_ ? &dataset_->summary : nullptr));
    scenario.set_dataset(site_.dataset.name());
  }
  const uint32_t limit = site_.server.workers();
  scenario.set_server_workers(asked > 0 ? std::min(asked, limit) : limit);
  return {};
}

Status Testbed::Reach(Scenario& scenario, std::vector<std::string> arguments) {
  ASSIGN_OR_RETURN(server_address_, scenario.server().empty() ? StartServer(std::move(arguments))
                                                              : Address::Parse(scenario.server(0)));
  ASSIGN_OR_RETURN(ServerProbe probe, ProbeServer(server_address_.ToString()));
  if (probe.description.pipeline_version() != kPipelineVersion) {
    return Error(StatusCode::kFailedPrecondition,
                 "the server runs feedbench {}, whose batches differ from those of this one, {}",
                 probe.description.host().feedbench_version(), Version());
  }
  if (!scenario.has_connections()) scenario.set_connections(DefaultConnections(probe, scenario));
  site_.server = std::move(probe.description);
  ASSIGN_OR_RETURN(site_.address, PathTo(server_address_, scenario));
  return {};
}

StatusOr<Address> Testbed::StartServer(std::vector<std::string> arguments) {
  arguments.insert(arguments.end(), {"--listen", "127.0.0.1:0"});
  ASSIGN_OR_RETURN(server_, Child::Spawn(kServerProgram, arguments, STDOUT_FILENO));
  std::string line;
  for (uint8_t byte = 0; server_->channel().ReceiveSome({&byte, 1}) == 1 && byte != '\n';) {
    line += static_cast<char>(byte);
  }
  if (line.starts_with(kReady)) return Address::Parse(line.substr(kReady.size()));
  return Error(StatusCode::kInternal, "the loader server did not start: {}",
               server_->Fate().value_or("it printed " + line));
}

StatusOr<std::string> Testbed::PathTo(const Address& target, const Scenario& scenario) {
  if (!scenario.has_link()) return target.ToString();
  ASSIGN_OR_RETURN(links_.emplace_back(), LinkEmulator::Start(target, scenario.link()));
  return links_.back()->address().ToString();
}

}  // namespace feedbench
