#include "loader_server/server.h"

#include <algorithm>
#include <string>
#include <utility>
#include <vector>

#include "common/machine.h"
#include "common/settings.h"
#include "common/text.h"
#include "loader_server/grpc_front.h"
#include "loader_server/tcp_front.h"
#include "pipeline/dataset/cache_control.h"
#include "pipeline/dataset/open.h"

namespace feedbench {
namespace {

struct Offer {
  std::string name;
  std::string url;
};

// "NAME=URL", or a URL that is named after its last part. An `=` after a slash is part of the URL.
Offer ParseOffer(std::string_view text) {
  const size_t mark = text.find_first_of("=/");
  if (mark != std::string_view::npos && mark > 0 && text[mark] == '=') {
    return {std::string(text.substr(0, mark)), ExpandHome(text.substr(mark + 1))};
  }
  const std::string_view trimmed = text.substr(0, text.find_last_not_of('/') + 1);
  return {std::string(Split(trimmed, '/').back()), std::string(text)};
}

StatusOr<std::vector<Dataset>> OpenDatasets(const ServeOptions& options, Scenario reading) {
  if (reading.has_index() && options.data_size() != 1)
    return UsageError("--index needs exactly one --data");
  std::vector<Offer> offers;
  for (const std::string& text : options.data()) {
    const Offer offer = ParseOffer(text);
    if (std::ranges::count(offers, offer.name, &Offer::name) > 0) {
      return UsageError("two datasets are named '{}'\nName them with --data NAME=URL.", offer.name);
    }
    offers.push_back(offer);
  }
  std::vector<Dataset> datasets;
  for (const Offer& offer : offers) {
    reading.set_data(offer.url);
    ASSIGN_OR_RETURN(Dataset dataset, OpenDataset(reading, Progress()));
    // So that the first client does not wait for it.
    RETURN_IF_ERROR(PrepareCache(dataset).status());
    dataset.summary.set_name(offer.name);
    datasets.push_back(std::move(dataset));
  }
  return datasets;
}

// Before indexing, which can take minutes.
Status CheckAddress(const Address& address, bool insecure) {
  ASSIGN_OR_RETURN(const bool loopback, IsLoopback(address));
  if (!loopback && !insecure) {
    return UsageError(
        "{} is beyond loopback, where anyone who can connect could read the data\n"
        "On a network that you trust, pass --insecure.",
        address.host);
  }
  return Socket::Listen(address).status();
}

Limits LimitsOf(const ServeOptions& options) {
  const double memory =
      options.has_memory_bytes() ? options.memory_bytes() : DescribeHost("").memory_bytes() / 2;
  return {.workers = options.has_workers() ? options.workers() : UsableCores(),
          .clients = options.max_clients(),
          .memory_bytes = static_cast<uint64_t>(memory)};
}

}  // namespace

StatusOr<std::unique_ptr<LoaderServer>> LoaderServer::Start(const ServeOptions& options,
                                                            const Scenario& reading) {
  auto server = std::make_unique<LoaderServer>();
  Address& address = server->address_;
  ASSIGN_OR_RETURN(address, Address::Parse(options.listen()));
  RETURN_IF_ERROR(CheckAddress(address, options.insecure()));
  ASSIGN_OR_RETURN(std::vector<Dataset> datasets, OpenDatasets(options, reading));
  server->service_ = std::make_unique<LoaderService>(std::move(datasets), LimitsOf(options));
  if (options.has_raw_tcp_port()) {
    const Address raw{address.host, static_cast<uint16_t>(options.raw_tcp_port())};
    ASSIGN_OR_RETURN(server->tcp_, StartTcpFront(raw, *server->service_));
    server->service_->Advertise(server->tcp_->port());
  }
  ASSIGN_OR_RETURN(server->grpc_, StartGrpcFront(address, *server->service_));
  address.port = server->grpc_->port();
  return server;
}

}  // namespace feedbench
