#include "bench/commands/validate/draw.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "bench/commands/validate/s3_replies.h"
#include "bench/model/calibration.h"
#include "bench/result/run.h"
#include "common/link/settings.h"
#include "pipeline/random.h"

namespace feedbench::bench::validate {
namespace {

constexpr double kLongestRttSeconds = 0.4;
// A sizing option can only be too low at some distance.
constexpr double kLeastPlantedRttSeconds = 0.1;
constexpr double kLongestBatchSeconds = 0.25;
constexpr double kLongestRunSeconds = 5;
constexpr double kBatchesInARun = 8;
constexpr double kRoundTripsInARun = 4;
// A shorter sleep is not accurate.
constexpr double kShortestStepSeconds = 0.002;
constexpr double kSlowestLinkBytesPerSecond = 125e3;
// Shards arrive a shuffle window at a time, which takes too long over a slower link.
constexpr double kSlowestShardLinkBytesPerSecond = 32e6;
// A batch may take this share of the host's memory, and all servers' one batch each twice that.
constexpr double kBatchMemoryShare = 1.0 / 64;

enum class Cause {
  kNone,
  kStep,
  kStorageThrottle,
  kStorageLink,
  kDecodeThrottle,
  kNetworkThrottle,
  kLink,
  kReadsInFlight,
  kReadAhead,
  kPrefetch,
  kConnections
};

// In whole milliseconds. Half are under a fifth of the longest.
double RandomRtt(pipeline::Random& random) {
  const double root = std::max(random.Uniform(-0.15, 1), 0.0);
  return std::round(1e3 * kLongestRttSeconds * root * root) / 1e3;
}

uint32_t AtLeastOne(double count) { return static_cast<uint32_t>(std::max(count, 1.0)); }

class Configurer {
 public:
  Configurer(const Draw& draw, const DrawFacts& facts, const RateEstimate& estimate)
      : draw_(draw), facts_(facts), estimate_(estimate) {
    if (facts.opaque || (!draw.remote && draw.payload == "encoded")) draw_.payload = "uint8";
    if (!facts.bucket) draw_.store_rtt_seconds = 0;
    if (!draw.remote) draw_.link_rtt_seconds = 0;
    cause_ = ChooseCause();
    if (cause_ == Cause::kReadsInFlight || cause_ == Cause::kReadAhead)
      draw_.store_rtt_seconds = std::max(draw.store_rtt_seconds, kLeastPlantedRttSeconds);
    if (cause_ == Cause::kPrefetch || cause_ == Cause::kConnections)
      draw_.link_rtt_seconds = std::max(draw.link_rtt_seconds, kLeastPlantedRttSeconds);
  }

  Configuration Run() {
    FitToHost();
    const double rate = ExpectedRate();
    Configuration made{.settings = Settings(),
                       .loaders = draw_.servers,
                       .batch_size = draw_.batch_size,
                       .batch_bytes = BatchBytes()};
    const double batch_seconds = draw_.batch_size / rate;
    const double needed =
        std::max(kBatchesInARun * batch_seconds,
                 kRoundTripsInARun * std::max(draw_.store_rtt_seconds, draw_.link_rtt_seconds));
    made.settings.push_back(fmt::format(
        "duration={:.3f}s", std::max(facts_.least_seconds, std::min(needed, kLongestRunSeconds))));
    if (cause_ != Cause::kStep && draw_.step_speed > 0 &&
        batch_seconds / draw_.step_speed >= kShortestStepSeconds) {
      made.settings.push_back(fmt::format("step={:.1f}ms", 1e3 * batch_seconds / draw_.step_speed));
    }
    PlantLimit(rate, made);
    PlantSizing(rate, made);
    return made;
  }

 private:
  Cause ChooseCause() const {
    if (draw_.cause_share == 1) return Cause::kNone;
    std::vector<Cause> causes = {Cause::kStep, Cause::kStorageThrottle};
    if (!facts_.opaque) causes.push_back(Cause::kDecodeThrottle);
    if (facts_.bucket) causes.insert(causes.end(), {Cause::kStorageLink, Cause::kReadsInFlight});
    if (facts_.bucket && !facts_.sharded) causes.push_back(Cause::kReadAhead);
    if (draw_.remote)
      causes.insert(causes.end(), {Cause::kNetworkThrottle, Cause::kLink, Cause::kPrefetch});
    // Only many bytes fill a connection's window.
    if (draw_.remote && WireBytes() * facts_.calibrated_rate > 1e8)
      causes.push_back(Cause::kConnections);
    return causes[draw_.cause % causes.size()];
  }

  double WireBytes() const {
    return PayloadBytes(draw_.payload, facts_.stored_bytes, facts_.decoded_bytes);
  }

  double BatchBytes() const {
    return draw_.batch_size * std::max({facts_.stored_bytes, facts_.decoded_bytes, WireBytes()});
  }

  // With any planted cause. That stays under the calibration's rate too, in case the estimate is
  // far too high.
  double ExpectedRate() const {
    const double rate = estimate_(Settings());
    return cause_ == Cause::kNone ? rate
                                  : draw_.cause_share * std::min(rate, facts_.calibrated_rate);
  }

  void FitToHost() {
    const double room = kBatchMemoryShare * facts_.memory_bytes;
    if (!draw_.remote) draw_.servers = 1;
    if (draw_.remote && facts_.given_servers > 0) draw_.servers = facts_.given_servers;
    if (facts_.given_batch_size > 0) draw_.batch_size = facts_.given_batch_size;
    while (facts_.given_batch_size == 0 && draw_.batch_size > 1 &&
           (draw_.batch_size > facts_.samples || BatchBytes() > room ||
            draw_.batch_size / ExpectedRate() > kLongestBatchSeconds)) {
      draw_.batch_size /= 2;
    }
    if (facts_.given_servers == 0)
      draw_.servers = std::min(draw_.servers, AtLeastOne(2 * room / BatchBytes()));
  }

  std::vector<std::string> Settings() const {
    std::vector<std::string> settings = {draw_.remote ? "mode=remote" : "mode=local",
                                         fmt::format("batch_size={}", draw_.batch_size)};
    if (draw_.payload != "uint8") settings.push_back(fmt::format("payload={}", draw_.payload));
    if (draw_.servers > 1 && facts_.given_servers == 0)
      settings.push_back(fmt::format("server_count={}", draw_.servers));
    for (const auto& [key, rtt] :
         {std::pair("storage_link", draw_.store_rtt_seconds), {"link", draw_.link_rtt_seconds}}) {
      if (rtt > 0) settings.push_back(fmt::format("{}.rtt={:.0f}ms", key, 1e3 * rtt));
      if (rtt * draw_.jitter > 0)
        settings.push_back(fmt::format("{}.jitter={:.1f}ms", key, 1e3 * rtt * draw_.jitter));
    }
    return settings;
  }

  void PlantLimit(double rate, Configuration& made) const {
    // Each of so many loaders has a throttle of its own.
    const auto throttle = [&](Stage::Kind stage, uint32_t loaders) {
      made.planted = stage;
      made.planted_rate = rate;
      made.settings.push_back(fmt::format("throttle.{}={:.3f}", NameOf(stage), rate / loaders));
    };
    const auto link = [&](Stage::Kind stage, std::string_view key, double sample_bytes) {
      const double bytes = std::round(std::max(rate * sample_bytes, kSlowestLinkBytesPerSecond));
      made.planted = stage;
      made.planted_rate = bytes / sample_bytes;
      made.settings.push_back(fmt::format("{}.rate={:.0f}B/s", key, bytes));
    };
    const bool too_slow =
        facts_.sharded && rate * facts_.stored_bytes < kSlowestShardLinkBytesPerSecond;
    if (cause_ == Cause::kStorageThrottle || (cause_ == Cause::kStorageLink && too_slow)) {
      throttle(Stage::storage, draw_.servers);
    } else if (cause_ == Cause::kStorageLink) {
      link(Stage::storage, "storage_link", facts_.stored_bytes);
    } else if (cause_ == Cause::kDecodeThrottle) {
      throttle(Stage::decode, draw_.payload == "encoded" ? 1 : draw_.servers);
    } else if (cause_ == Cause::kNetworkThrottle) {
      throttle(Stage::network, draw_.servers);
    } else if (cause_ == Cause::kLink) {
      link(Stage::network, "link", WireBytes());
    } else if (cause_ == Cause::kStep) {
      // Each epoch may end with a short batch.
      const double batch = facts_.samples / std::ceil(facts_.samples / draw_.batch_size);
      const double step = std::max(batch / rate, kShortestStepSeconds);
      made.planted = Stage::step;
      made.planted_rate = batch / step;
      made.settings.push_back(fmt::format("step={:.3f}ms", 1e3 * step));
    }
  }

  // Each is what `rate` keeps in flight for a round trip.
  void PlantSizing(double rate, Configuration& made) const {
    const auto fix = [&](Stage::Kind name, std::string_view key, double value) {
      made.planted = name;
      made.settings.push_back(fmt::format("{}={}", key, AtLeastOne(std::min(value, 1e9))));
    };
    const double from_store = rate * draw_.store_rtt_seconds / draw_.servers;
    const double from_servers = rate * draw_.link_rtt_seconds;
    if (cause_ == Cause::kReadsInFlight) {
      fix(Stage::reads_in_flight, "reads_in_flight", std::min(from_store * facts_.requests, 256.0));
    } else if (cause_ == Cause::kReadAhead) {
      fix(Stage::read_ahead, "read_ahead_bytes", from_store * facts_.stored_bytes);
    } else if (cause_ == Cause::kPrefetch) {
      fix(Stage::prefetch, "prefetch", std::min(from_servers / draw_.batch_size, 256.0));
    } else if (cause_ == Cause::kConnections) {
      fix(Stage::connections, "connections",
          std::min(from_servers * WireBytes() / kUsualTcpWindowBytes / draw_.servers, 16.0));
    }
  }

  Draw draw_;
  const DrawFacts& facts_;
  const RateEstimate& estimate_;
  Cause cause_;
};

}  // namespace

Draw Draw::Of(uint64_t seed, uint32_t number) {
  constexpr std::array kStores = {kFolderStore,  kPromptBucket,   kPromptBucket,
                                  kPromptBucket, kLongTailBucket, kFewFastBucket};
  constexpr auto kPayloads =
      std::to_array<std::string_view>({"uint8", "uint8", "uint8", "uint8", "float32", "encoded"});
  constexpr int kMostServers = 8;
  constexpr int kBatchSizes = 11;
  pipeline::Random random(pipeline::DeriveSeed({pipeline::HashText("draw"), seed, number}));
  Draw draw;
  draw.set = &SetsForDraws()[random.Next() % SetsForDraws().size()];
  draw.store = kStores[random.Next() % kStores.size()];
  draw.remote = random.Below(5) < 3;
  draw.servers = random.Below(3) == 0 ? 1 : 1 + random.Below(kMostServers);
  draw.batch_size = 1U << random.Below(kBatchSizes);
  draw.payload = kPayloads[random.Next() % kPayloads.size()];
  draw.store_rtt_seconds = RandomRtt(random);
  draw.link_rtt_seconds = RandomRtt(random);
  draw.jitter = random.Below(3) == 0 ? random.Uniform(0.05, 0.25) : 0;
  draw.step_speed = random.Below(4) == 0 ? random.Uniform(2, 4) : 0;
  draw.cause = static_cast<uint32_t>(random.Next());
  draw.cause_share = random.Below(5) < 3 ? random.Uniform(0.15, 0.35) : 1;
  return draw;
}

Configuration Configure(const Draw& draw, const DrawFacts& facts, const RateEstimate& estimate) {
  return Configurer(draw, facts, estimate).Run();
}

}  // namespace feedbench::bench::validate
