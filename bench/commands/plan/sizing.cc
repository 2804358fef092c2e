#include "bench/commands/plan/sizing.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <tuple>

#include "bench/model/forecast.h"
#include "common/text.h"
#include "common/units.h"

namespace feedbench::bench::plan {
namespace {

constexpr double kUnlimited = std::numeric_limits<double>::infinity();
// What Ethernet's, IP's and TCP's headers leave of a link.
constexpr double kGoodput = 0.94;
// How far a core of another machine may be from those that were measured.
constexpr double kDoubt = 0.15;
// And how much slower it may be for each doubling of the threads that were measured.
constexpr double kDoubtPerDoubling = 0.05;
constexpr double kPrefixRequestsPerSecond = 5500;

// A rate or a count of nodes, and the resource that it comes from.
using Bound = std::pair<double, std::string>;

struct Node {
  Processors processors;
  double bytes_per_second = kUnlimited;
};

Node NodeOf(const NodeShape& shape, const Processors& measured,
            std::optional<double> network_limit) {
  Node node{measured};
  if (shape.has_cores() || shape.has_vcpus()) {
    node.processors.threads = shape.has_vcpus() ? shape.vcpus() : shape.cores();
    node.processors.cores = shape.has_cores() ? shape.cores() : shape.vcpus() / 2.0;
  }
  if (shape.has_link_bytes_per_second())
    node.bytes_per_second = kGoodput * shape.link_bytes_per_second();
  node.bytes_per_second = std::min(node.bytes_per_second, network_limit.value_or(kUnlimited));
  return node;
}

Range Between(double low, double median, double high) {
  Range range;
  range.set_low(low);
  range.set_median(median);
  range.set_high(high);
  return range;
}

// The most that decoded on one host.
double MeasuredThreads(const Calibration& known) {
  return known.rate_by_workers.empty() ? std::max({known.scenario.pipeline().workers(),
                                                   known.scenario.remote().server_workers(), 1U})
                                       : known.rate_by_workers.rbegin()->first;
}

class Sizer {
 public:
  Sizer(const Calibration& known, const Scenario& scenario, const PlanOptions& options)
      : known_(known), scenario_(scenario), options_(options) {}

  double gpu_nodes() const { return gpu_nodes_; }
  double gpus_each() const { return gpus_each_; }
  double wanted() const { return wanted_; }
  const Node& gpu_node() const { return gpu_node_; }
  const Node& loader_node() const { return loader_node_; }

  Choice Size(const std::string& mode, const std::string& payload) const {
    const bool remote = mode == "remote";
    CoreShares seconds = CoreSecondsOf(known_, mode, payload, scenario_.pipeline().batch_size());
    if (remote && payload != "encoded") {
      seconds.loader /= Efficiency(loader_node_);
    } else {
      seconds.trainer /= Efficiency(gpu_node_);
    }
    const double wire_bytes = remote ? PayloadBytes(known_, payload) : fetched_bytes_;
    const Bound supply = Supply(remote, payload, seconds.trainer, wire_bytes);
    const Bound loaders = Loaders(seconds.loader, wire_bytes);
    const double loaded = remote ? std::ceil(loaders.first) * wanted_ / loaders.first : kUnlimited;

    Choice choice;
    choice.set_name(remote ? "remote " + payload : mode);
    choice.set_utilization(std::min({supply.first, loaded, full_rate_}) / full_rate_);
    choice.set_reaches_target(supply.first >= wanted_);
    // A limit that lies beyond what the GPUs can take is never reached.
    if (supply.first < std::min(loaded, full_rate_)) {
      choice.set_binds(supply.second);
    } else if (remote && (loaders.first > 1 || loaded < full_rate_)) {
      choice.set_binds(loaders.second);
    }
    const double cores = wanted_ * (remote ? seconds.loader : seconds.trainer);
    const Range doubt = Doubt(mode, remote && payload != "encoded" ? loader_node_ : gpu_node_);
    *choice.mutable_cores() = Between(cores * doubt.low(), cores, cores * doubt.high());
    if (remote) {
      choice.set_gpu_node_cores(wanted_ * seconds.trainer / gpu_nodes_);
      const auto nodes = [&](double factor) {
        return std::ceil(Loaders(factor * seconds.loader, wire_bytes).first);
      };
      *choice.mutable_loader_nodes() = Between(nodes(doubt.low()), nodes(1), nodes(doubt.high()));
    }
    // From the target up to GPUs that never wait.
    const auto flow = [&](double each) {
      return Between(each * wanted_, each * wanted_, each * full_rate_);
    };
    *choice.mutable_bytes_per_second() = flow(wire_bytes);
    *choice.mutable_requests_per_second() = flow(known_.requests);
    const double latency = Latency(remote, seconds, wire_bytes);
    *choice.mutable_prefetch() = Between(std::ceil(latency / step_), 1 + std::ceil(latency / step_),
                                         2 + std::ceil(2 * latency / step_));
    if (options_.gpu_node().has_price() && (!remote || options_.loader_node().has_price()))
      AddCost(remote ? wire_bytes : 0, choice);
    return choice;
  }

  // The link to a GPU node that carries remote batches as fast as that node can load for itself.
  double Crossover(const Choice& local, const std::string& payload) const {
    return local.utilization() * full_rate_ / gpu_nodes_ * PayloadBytes(known_, payload) / kGoodput;
  }

 private:
  // What is left of a core's speed when all of a node's decode, by a sweep of workers.
  double Efficiency(const Node& node) const {
    if (known_.rate_by_workers.empty()) return 1;
    const auto [few, slow] = *known_.rate_by_workers.begin();
    const auto [many, fast] = *std::prev(known_.rate_by_workers.upper_bound(
        std::max(static_cast<uint32_t>(node.processors.threads), few)));
    const Processors measured = known_.server.value_or(known_.trainers);
    return std::min(fast / measured.Capacity(many) / (slow / measured.Capacity(few)), 1.0);
  }

  // As factors on a sample's time, on a node that decodes.
  Range Doubt(std::string_view mode, const Node& node) const {
    const double noise = known_.For(mode).noise;
    const double doublings =
        std::max(std::log2(node.processors.threads / MeasuredThreads(known_)), 0.0);
    return Between((1 - kDoubt / 2) / (1 + noise), 1,
                   1 + kDoubt + noise + kDoubtPerDoubling * doublings);
  }

  double HostReadRate() const { return store_.HostLimit() / known_.stored_bytes; }

  // The most that the GPU nodes can take, however many loaders there are.
  Bound Supply(bool remote, const std::string& payload, double trainer_seconds,
               double wire_bytes) const {
    Scenario fed = scenario_;
    fed.mutable_pipeline()->set_payload(payload);
    // A CPU's feed says nothing of a GPU's.
    if (fed.trainer().device() == "cpu") fed.mutable_trainer()->set_device("none");
    return std::ranges::min(std::vector<Bound>{
        {gpu_nodes_ * gpu_node_.processors.Capacity() / trainer_seconds, "the GPU nodes' cores"},
        {gpu_nodes_ * gpu_node_.bytes_per_second / wire_bytes, "the GPU nodes' links"},
        {options_.gpus() / FeedSeconds(known_, fed), "the feed"},
        {remote ? kUnlimited : gpu_nodes_ * HostReadRate(), "the GPU nodes' read speed"},
        {store_.SharedLimit() / known_.stored_bytes, "the store"}});
  }

  Bound Loaders(double seconds, double wire_bytes) const {
    return std::ranges::max(std::vector<Bound>{
        {wanted_ * seconds / loader_node_.processors.Capacity(), "the loaders' cores"},
        {wanted_ * std::max(wire_bytes, fetched_bytes_) / loader_node_.bytes_per_second,
         "the loaders' links"},
        {wanted_ / HostReadRate(), "the loaders' read speed"}});
  }

  // From a batch's credit until it is usable, on nodes that are shared and nearly full.
  double Latency(bool remote, const CoreShares& seconds, double wire_bytes) const {
    const double batch = scenario_.pipeline().batch_size();
    const double here = batch * gpus_each_ * seconds.trainer / gpu_node_.processors.Capacity();
    if (!remote) return here;
    const double link =
        std::min({gpu_node_.bytes_per_second / gpus_each_, loader_node_.bytes_per_second,
                  1 / known_.remote.network_per_byte});
    return here + known_.round_trip_seconds + scenario_.emulation().link().rtt_seconds() +
           batch * (seconds.loader / loader_node_.processors.Capacity() + wire_bytes / link);
  }

  void AddCost(double transferred_bytes, Choice& choice) const {
    const double samples = 3600 * choice.utilization() * full_rate_;
    const double each = options_.request_price() * known_.requests / 1000 +
                        options_.transfer_price() * transferred_bytes / 1e9;
    choice.set_cost_per_hour(gpu_nodes_ * options_.gpu_node().price() +
                             choice.loader_nodes().median() * options_.loader_node().price() +
                             samples * each);
    choice.set_cost_per_million_samples(1e6 * choice.cost_per_hour() / samples);
  }

  const Calibration& known_;
  const Scenario& scenario_;
  const PlanOptions& options_;
  const StoreCapacity& store_ = StoreForSizing(known_);
  const Node gpu_node_ = NodeOf(
      options_.gpu_node(), known_.trainers.Times(1.0 / known_.trainer_hosts), known_.network_limit);
  const Node loader_node_ =
      NodeOf(options_.loader_node(),
             known_.server.value_or(known_.trainers.Times(1.0 / known_.trainer_hosts)),
             known_.network_limit);
  const double gpus_each_ =
      std::min(options_.gpu_node().has_gpus() ? options_.gpu_node().gpus() : 8, options_.gpus());
  const double gpu_nodes_ = std::ceil(options_.gpus() / gpus_each_);
  const double step_ = StepSeconds(known_, scenario_);
  const double full_rate_ = 1.0 * options_.gpus() * scenario_.pipeline().batch_size() / step_;
  const double wanted_ = options_.target_utilization() * full_rate_;
  // What reading a sample brings over the network.
  const double fetched_bytes_ = store_.shared() ? known_.stored_bytes : 0;
};

// Lower is better. With prices, idle GPUs are paid for, so the cost of a sample decides.
auto Merit(const Choice& choice) {
  return std::tuple(
      !choice.reaches_target(), choice.reaches_target() ? 0 : -choice.utilization(),
      choice.has_cost_per_million_samples() ? choice.cost_per_million_samples() : kUnlimited,
      choice.loader_nodes().median(), choice.bytes_per_second().median());
}

std::string DescribeNode(const Node& node) {
  const Processors& has = node.processors;
  return fmt::format(
      "{:g} cores{}, and {}", has.cores,
      has.threads > has.cores ? fmt::format(" with {} hyperthreads", FormatCount(has.threads)) : "",
      std::isinf(node.bytes_per_second)
          ? "a link that never limits"
          : "a link that carries " + FormatBitRate(node.bytes_per_second));
}

void AddAssumptions(const Sizer& sizer, const PlanOptions& options, Calibration& known) {
  std::vector<std::string>& all = known.assumptions;
  all.push_back(fmt::format("A GPU node has {}, {}.", Counted(sizer.gpus_each(), "GPU"),
                            DescribeNode(sizer.gpu_node())));
  all.push_back(fmt::format("A loader node has {}.", DescribeNode(sizer.loader_node())));
  all.push_back(fmt::format(
      "Their cores are as fast as those that were measured, and a core's two hyperthreads do {} "
      "times its work. "
      "The model leaves all of a GPU node's cores to loading, and no GPU waits for another.",
      kHyperthreadGain));
  if (!known.store.shared())
    all.emplace_back(
        "Each node that reads has the data on its own disk. The requests are what a bucket would "
        "get.");
  if (known.scenario.emulation().has_link() || known.scenario.input().has_storage_link())
    all.emplace_back("The rate of the result's emulated link plays no part.");
  if (options.has_request_price() && known.dataset.store() != "s3")
    all.emplace_back("The reads are priced as requests to a bucket.");
}

void AddExtrapolations(const Sizer& sizer, const Calibration& known, Sizing& sizing) {
  const double measured = MeasuredThreads(known);
  const double largest =
      std::max(sizer.gpu_node().processors.threads, sizer.loader_node().processors.threads);
  if (largest > measured) {
    sizing.add_extrapolations(
        fmt::format("Decoding was measured on up to {}, and is taken to scale to {}. To check "
                    "that, give a sweep of workers to --limits.",
                    Counted(measured, "thread"), FormatCount(largest)));
  }
  if (!known.network_limit && !known.server)
    sizing.add_extrapolations(
        "No real network was measured, so a link is taken to carry 94% of its rate.");
  if (const double requests = sizer.wanted() * known.requests;
      requests > kPrefixRequestsPerSecond && known.dataset.store() == "s3") {
    sizing.add_extrapolations(
        fmt::format("S3 allows about 5,500 requests a second for a prefix, so spread the data over "
                    "{} prefixes, or pack it into shards.",
                    FormatCount(std::ceil(requests / kPrefixRequestsPerSecond))));
  }
}

}  // namespace

StatusOr<Sizing> SizeCluster(Calibration& calibration, const Scenario& scenario,
                             const PlanOptions& options) {
  if (StepSeconds(calibration, scenario) == 0)
    return UsageError("--gpus needs a step time, and the result has none\nPass --step.");
  for (const NodeShape& shape : {options.gpu_node(), options.loader_node()}) {
    if (shape.has_cores() && shape.has_vcpus() &&
        (shape.vcpus() < shape.cores() || shape.vcpus() > 2 * shape.cores())) {
      return UsageError("a node has one or two vcpus for each of its cores");
    }
  }
  if (options.loader_node().has_gpus()) return UsageError("--loader-node takes no gpus");
  const bool priced = options.loader_node().has_price() || options.has_request_price() ||
                      options.has_transfer_price();
  if (priced && !options.gpu_node().has_price())
    return UsageError("costs need a price in --gpu-node too");
  const Sizer sizer(calibration, scenario, options);
  Sizing sizing;
  sizing.set_gpus(options.gpus());
  sizing.set_gpu_nodes(static_cast<uint32_t>(sizer.gpu_nodes()));
  sizing.set_target_utilization(options.target_utilization());
  sizing.set_samples_per_second(sizer.wanted());
  *sizing.add_choices() = sizer.Size("local", "uint8");
  for (const std::string payload : {"uint8", "float32", "encoded"}) {
    if (payload == "uint8" || !calibration.dataset.opaque())
      *sizing.add_choices() = sizer.Size("remote", payload);
  }
  sizing.set_best(std::ranges::min_element(sizing.choices(), {}, Merit)->name());
  const Choice& remote =
      *std::ranges::min_element(sizing.choices().begin() + 1, sizing.choices().end(), {}, Merit);
  sizing.set_best_payload(std::string(Split(remote.name(), ' ').back()));
  sizing.set_crossover_bytes_per_second(sizer.Crossover(sizing.choices(0), sizing.best_payload()));
  AddAssumptions(sizer, options, calibration);
  AddExtrapolations(sizer, calibration, sizing);
  if (scenario.trainer().has_model() && scenario.trainer().device() == "cpu")
    sizing.add_extrapolations("The step is a CPU's. Pass a GPU's as --step.");
  return sizing;
}

}  // namespace feedbench::bench::plan
