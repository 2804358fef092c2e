#include "bench/experiment/trials.h"

#include <algorithm>
#include <cmath>

#include "bench/analysis/reading.h"
#include "common/capacity.h"
#include "common/link/settings.h"
#include "common/text.h"
#include "common/trial_time.h"
#include "pipeline/dataset/open.h"
#include "pipeline/dataset/schedule.h"
#include "pipeline/transform/transform.h"

namespace feedbench {
namespace {

constexpr double kWarmUpSeconds = 0.5;
constexpr double kLongestWarmUpSeconds = 2;
constexpr uint32_t kHeldOutPrefetch = 4;
constexpr size_t kMostFaults = 10'000;

// Short trials get a warm-up in proportion. The trial must have its route.
void SetDuration(double seconds, Trial& trial) {
  const double trip = trial.route().round_trip_seconds();
  trial.set_duration_seconds(seconds);
  trial.set_warm_up_seconds(seconds > 0 ? std::min(kWarmUpSeconds, seconds / 3) : kWarmUpSeconds);
  trial.set_longest_warm_up_seconds(std::max(kLongestWarmUpSeconds, seconds) +
                                    kWarmUpRoundTrips * trip);
  trial.set_longest_duration_seconds(std::max(3 * seconds, seconds + 2) + kWindowRoundTrips * trip);
}

void FixConnections(uint32_t connections, Trial& trial) {
  trial.mutable_route()->set_connections(connections);
  trial.mutable_route()->set_fixed_connections(true);
}

void AddFaults(const Link& link, bool storage, Trial& trial) {
  for (const Fault& fault : FaultsOf(link, storage)) *trial.add_faults() = fault;
  std::ranges::stable_sort(*trial.mutable_faults(), {}, &Fault::at_seconds);
}

void SetRoute(const Scenario& scenario, const Site& site, Trial& trial) {
  *trial.mutable_route() = site.route;
  if (scenario.has_connections()) FixConnections(scenario.connections(), trial);
  trial.mutable_open()->set_chunk_bytes(scenario.chunk_bytes());
  trial.mutable_open()->set_elastic(!scenario.has_prefetch());
  AddFaults(scenario.link(), false, trial);
}

// From a distance, one connection would take many round trips over the first batch.
void SendInParts(const Site& site, Trial& trial) {
  constexpr double kMostAtFirst = 64;
  trial.mutable_open()->set_part_bytes(kPartBytes);
  Route& route = *trial.mutable_route();
  if (route.fixed_connections() || route.round_trip_seconds() < kDistantSeconds) return;
  const double parts =
      PartsOf(static_cast<double>(ExpectedBatchBytes(&site.dataset, trial.open().order())));
  route.set_connections(static_cast<uint32_t>(std::min(parts, kMostAtFirst)));
}

uint64_t StepsPerEpoch(const Trial& trial) {
  return Schedule(std::max(trial.dataset().samples(), 1U), trial.open().order().recipe())
      .steps_per_epoch();
}

// One pass in order, by the way that the training samples come unless it has its own data.
Trial HeldOutTrial(const Scenario& scenario, const Site& site, Trial trial) {
  Order& order = *trial.mutable_open()->mutable_order();
  Recipe& recipe = *order.mutable_recipe();
  recipe.set_shuffle(false);
  recipe.set_transform(scenario.held_out_transform());
  recipe.mutable_selection()->set_held_out(true);
  if (site.held_out_data) {
    trial.clear_route();
    *trial.mutable_data() = *site.held_out_data;
    *recipe.mutable_selection() = SelectionOf(*site.held_out_data);
    order.clear_workers();
  }
  *trial.mutable_dataset() = site.held_out;
  order.mutable_steps()->set_count(StepsPerEpoch(trial));
  if (trial.prefetch() == 0) trial.set_prefetch(kHeldOutPrefetch);
  return trial;
}

void SetStep(const Scenario& scenario, const Site& site, Trial& trial) {
  if (scenario.has_step_seconds()) {
    trial.mutable_step()->set_mean_seconds(scenario.step_seconds());
    trial.mutable_step()->set_deviation_seconds(scenario.step_deviation_seconds());
    trial.mutable_step()->set_distribution(scenario.step_distribution());
  }
  if (!scenario.has_model()) return;
  Training training;
  training.set_model(scenario.model());
  training.set_forward_only(scenario.forward_only());
  training.set_precision(scenario.precision());
  training.set_learning_rate(scenario.learning_rate());
  if (scenario.has_until_accuracy()) {
    *training.mutable_held_out() = HeldOutTrial(scenario, site, trial);
    training.set_until_accuracy(scenario.until_accuracy());
    training.set_evaluate_every(scenario.has_evaluate_every() ? scenario.evaluate_every()
                                                              : StepsPerEpoch(trial));
  }
  *trial.mutable_model() = std::move(training);
}

// Finding a distant network's ceiling takes dozens of round trips. Where the run hardly waited for
// it, what it carries at least will do.
bool WorthSizingAlone(const Route& route, const Measurement& together) {
  constexpr double kNotableWait = 0.1;
  double waited = together.prefetch_stall_seconds();
  for (const StageMeasurement& stage : together.stages())
    waited += stage.stage() == Visit::NETWORK ? stage.stall_seconds() : 0;
  return kWarmUpRoundTrips * route.round_trip_seconds() <= kLongestWarmUpSeconds ||
         waited >= kNotableWait * together.elapsed_seconds();
}

// Its batches are of noise, and it need not wait for many: they take no time to make.
void MakeStepAlone(const Scenario& scenario, Trial& trial) {
  Order& order = *trial.mutable_open()->mutable_order();
  const Size size =
      Transform::Parse(scenario.transform()).value_or(Transform()).fixed_size.value_or(Size());
  order.mutable_recipe()->set_payload(Recipe::UINT8);
  order.set_blank_bytes(order.recipe().batch_size() * size.pixels() * kChannels);
  trial.mutable_model()->clear_held_out();
  trial.set_prefetch(1);
}

}  // namespace

Order OrderOf(const Scenario& scenario) {
  Order order;
  Recipe& recipe = *order.mutable_recipe();
  recipe.set_batch_size(scenario.batch_size());
  recipe.set_seed(scenario.seed());
  recipe.set_shuffle(true);
  recipe.set_skip_bad_samples(scenario.on_bad_sample() == "skip");
  recipe.set_transform(scenario.transform());
  recipe.set_apply_orientation(scenario.apply_orientation());
  *recipe.mutable_selection() = SelectionOf(scenario);
  recipe.mutable_selection()->set_held_out_share(scenario.held_out());
  recipe.set_ranks(scenario.ranks());
  recipe.set_cut_bytes(scenario.cut_bytes());
  recipe.set_lanes(scenario.lanes());
  recipe.set_window_bytes(scenario.window_bytes());
  recipe.set_block_bytes(scenario.block_bytes());
  Recipe::Payload payload{};
  Recipe::Payload_Parse(Uppercase(scenario.payload()), &payload);
  recipe.set_payload(payload);

  order.set_reads_in_flight(scenario.reads_in_flight());
  order.set_read_ahead_bytes(static_cast<uint64_t>(scenario.read_ahead_bytes()));
  order.set_storage_limit(scenario.throttle().storage());
  order.set_decode_limit(scenario.throttle().decode());
  order.set_network_limit(scenario.throttle().network());
  return order;
}

std::vector<Fault> FaultsOf(const Link& link, bool storage) {
  const FaultSchedule schedule = FaultSchedule::Parse(link).value_or(FaultSchedule());
  std::vector<Fault> faults;
  while (faults.size() < kMostFaults && schedule.At(faults.size())) {
    faults.emplace_back(*schedule.At(faults.size())).set_storage(storage);
  }
  return faults;
}

uint32_t ServerWorkers(const Scenario& scenario, const std::vector<ServerDescription>& servers) {
  uint32_t workers = 0;
  for (const ServerDescription& server : servers)
    workers += std::min(server.workers(), scenario.server_workers());
  return workers;
}

Trial LoadingTrial(const Scenario& scenario, const Site& site, std::string_view mode) {
  Trial trial;
  Order& order = *trial.mutable_open()->mutable_order() = OrderOf(scenario);
  if (mode == "remote") {
    SetRoute(scenario, site, trial);
    trial.mutable_open()->set_dataset(site.dataset.name());
    SendInParts(site, trial);
    order.set_workers(scenario.server_workers());
  } else {
    *trial.mutable_data() = site.data;
  }
  // A server that has a storage link of its own plays its faults by its own clock.
  if (mode == "local" || scenario.server().empty()) AddFaults(scenario.storage_link(), true, trial);
  trial.set_trainer_workers(scenario.workers());
  *trial.mutable_dataset() = site.dataset;
  trial.set_prefetch(scenario.prefetch());
  trial.set_device(scenario.device());
  trial.set_feed_limit(scenario.throttle().feed());
  trial.set_feed(scenario.feed());
  trial.set_copy_bytes_per_second(scenario.copy_rate_bytes_per_second());
  SetStep(scenario, site, trial);
  if (scenario.ranks() > 1) trial.mutable_peers()->set_lockstep(true);
  if (scenario.has_epochs())
    order.mutable_steps()->set_count(scenario.epochs() * StepsPerEpoch(trial));
  SetDuration(scenario.duration_seconds(), trial);
  trial.set_least_stored_bytes(SteadyBytes(scenario, site.dataset));
  return trial;
}

Trial TransportTrial(const Scenario& scenario, const Site& site, std::string_view transport) {
  Trial trial;
  Order& order = *trial.mutable_open()->mutable_order();
  order.set_scope(Order::BLANK);
  order.mutable_recipe()->set_batch_size(scenario.batch_size());
  order.set_blank_bytes(scenario.has_batch_bytes()
                            ? scenario.batch_bytes()
                            : scenario.batch_size() * Size{kCropSide, kCropSide}.pixels() *
                                  kChannels);
  SetRoute(scenario, site, trial);
  Route& route = *trial.mutable_route();
  for (Target& server : *route.mutable_servers()) {
    if (transport == "tcp") {
      server.set_raw_tcp_address(site.raw_tcp_address);
    } else if (scenario.tls() == "off" && route.access().tls()) {
      server.set_address(site.plain_address);
      route.clear_access();
      route.mutable_access()->set_token(site.route.access().ticket());
    }
  }
  trial.mutable_open()->set_stamp_messages(true);
  trial.mutable_open()->set_plain(transport == "grpc-plain");
  trial.set_prefetch(scenario.prefetch());
  trial.set_device("none");
  SetDuration(scenario.duration_seconds(), trial);
  return trial;
}

std::vector<Trial> StressTrials(const Scenario& scenario, const Site& site, uint32_t clients,
                                uint64_t first_epoch) {
  Trial model = LoadingTrial(scenario, site, "remote");
  model.clear_trainer_workers();
  if (scenario.has_soak_seconds()) SetDuration(scenario.soak_seconds(), model);
  std::vector<Trial> trials;
  for (uint32_t client = 0; client < clients; ++client) {
    Trial& trial = trials.emplace_back(model);
    // The first one's stand for all.
    model.clear_faults();
    Order& order = *trial.mutable_open()->mutable_order();
    if (scenario.has_epochs()) {
      order.mutable_recipe()->set_rank(client);
      order.mutable_recipe()->set_ranks(clients);
      order.mutable_steps()->set_count(scenario.epochs() * StepsPerEpoch(trial));
    }
    StartAtEpoch(first_epoch + client, trial);
  }
  return trials;
}

void SizeAs(const Measurement& other, Trial& trial) {
  FixConnections(other.connections(), trial);
  trial.set_prefetch(other.prefetch());
}

void StartSizesAt(const Measurement& earlier, Trial& trial) {
  trial.set_initial_prefetch(earlier.prefetch());
  trial.mutable_open()->mutable_order()->set_initial_read_ahead_bytes(
      earlier.traffic().read_ahead_bytes());
  if (trial.has_route() && !trial.route().fixed_connections())
    trial.mutable_route()->set_connections(earlier.connections());
}

std::vector<std::string> Isolable(const Trial& whole) {
  std::vector<std::string> stages = {"storage"};
  if (!whole.dataset().opaque()) stages.emplace_back("decode");
  if (whole.has_route()) stages.emplace_back("network");
  if (whole.device() != "none" || whole.copy_bytes_per_second() > 0) stages.emplace_back("feed");
  if (whole.has_model()) stages.emplace_back("step");
  stages.emplace_back("harness");
  return stages;
}

Trial AloneTrial(const Scenario& scenario, const Site& site, Trial whole, std::string_view stage,
                 const Measurement& together) {
  Trial trial = std::move(whole);
  Order& order = *trial.mutable_open()->mutable_order();
  order.clear_steps();
  if (stage != "step") trial.clear_training();
  // A stage goes as fast as it can in each rank. The barrier is part of the harness.
  if (stage != "step" && stage != "harness") trial.clear_peers();
  trial.clear_faults();
  // What the options would have fixed sizes itself, so that a stage's ceiling is its own.
  trial.clear_prefetch();
  order.clear_reads_in_flight();
  order.clear_read_ahead_bytes();
  trial.mutable_open()->set_elastic(true);
  if (stage == "feed" || stage == "step") {
    trial.clear_route();
  } else {
    trial.set_device("none");
  }
  if (trial.has_route()) *trial.mutable_route() = stage == "network" ? site.route : site.direct;
  if (stage == "network" || stage == "storage") StartSizesAt(together, trial);
  if (stage == "network" && !WorthSizingAlone(trial.route(), together)) SizeAs(together, trial);
  // Only headers cross the network, unless the trainer decodes.
  if (stage != "network" && trial.has_route()) FixConnections(site.direct.connections(), trial);
  SetDuration(scenario.alone_duration_seconds(), trial);
  if (stage != "network") order.clear_network_limit();
  if (stage != "feed") {
    trial.clear_feed_limit();
    trial.clear_copy_bytes_per_second();
  }

  const auto batch_size =
      static_cast<uint32_t>(Schedule(trial.dataset().samples(), order.recipe()).Size(0));
  order.mutable_recipe()->set_batch_size(batch_size);
  order.set_scope(stage == "storage"  ? Order::STORAGE_ALONE
                  : stage == "decode" ? Order::DECODE_ALONE
                                      : Order::BLANK);
  const double bytes_per_sample = stage == "network" ? together.payload_bytes_per_sample()
                                  : stage == "feed"  ? together.host_bytes_per_sample()
                                                     : 0;
  order.set_blank_bytes(std::llround(bytes_per_sample * batch_size));
  order.set_blank_records(trial.dataset().opaque());
  if (stage == "step") MakeStepAlone(scenario, trial);
  return trial;
}

void StartAtEpoch(uint64_t epoch, Trial& trial) {
  Steps& steps = *trial.mutable_open()->mutable_order()->mutable_steps();
  if (steps.count() == 0) steps.set_first(epoch * StepsPerEpoch(trial));
}

}  // namespace feedbench
