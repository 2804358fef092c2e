#include "bench/experiment/offers.h"

#include <vector>

#include "common/text.h"
#include "pipeline/dataset/open.h"
#include "trainer_client/source/grpc_client.h"

namespace feedbench {
namespace {

// A result must not claim a cache that the server does not keep.
Status CheckCache(const DatasetSummary& offer, const Scenario& scenario) {
  const bool other_cache = scenario.has_cache() && scenario.cache() != offer.cache();
  if (!other_cache && (!scenario.direct_io() || offer.direct_io())) return {};
  return UsageError("the server does not read that way\nStart it with {} too.",
                    other_cache ? "--cache " + scenario.cache() : "--direct-io");
}

Status NoOffer(const ServerDescription& server, const std::string& name,
               const DatasetSummary* local) {
  std::vector<std::string> offers;
  for (const DatasetSummary& offer : server.datasets()) {
    offers.push_back(fmt::format("'{}' ({} samples)", Printable(offer.name()), offer.samples()));
  }
  const std::string offered = "It offers " + (offers.empty() ? "none" : JoinWords(offers, "and"));
  const std::string named = name.empty() ? "" : fmt::format(" named '{}'", name);
  if (local != nullptr) {
    return Error(StatusCode::kFailedPrecondition,
                 "the server has no dataset{} with the same files as --data ({} samples)\n{}.",
                 named, local->samples(), offered);
  }
  if (name.empty() && !offers.empty()) {
    return UsageError("the server has several datasets; choose one with --dataset\n{}.", offered);
  }
  return Error(StatusCode::kNotFound, "the server has no dataset{}\n{}.", named, offered);
}

}  // namespace

StatusOr<DatasetSummary> ChooseOffer(const std::string& address, const ServerDescription& server,
                                     const Scenario& scenario, const DatasetSummary* local) {
  const std::string& name = scenario.dataset();
  SelectRequest request;
  *request.mutable_selection() = SelectionOf(scenario);
  for (const DatasetSummary& whole : server.datasets()) {
    if (name.empty() ? local == nullptr && server.datasets_size() > 1 : whole.name() != name)
      continue;
    request.set_dataset(whole.name());
    StatusOr<DatasetSummary> offer =
        request.selection().ByteSizeLong() > 0 ? SelectOnServer(address, request) : whole;
    // Another of its datasets may have the classes.
    if (local != nullptr && absl::IsInvalidArgument(offer.status())) continue;
    RETURN_IF_ERROR(offer.status());
    if (local != nullptr && offer->fingerprint() != local->fingerprint()) continue;
    RETURN_IF_ERROR(CheckCache(*offer, scenario));
    return offer;
  }
  return NoOffer(server, name, local);
}

}  // namespace feedbench
