#include "bench/commands/validate/hand_set.h"

#include <algorithm>
#include <limits>

#include "bench/result/run.h"
#include "common/command_line.h"
#include "common/machine.h"
#include "protos/setting.pb.h"

namespace feedbench::bench::validate {
namespace {

// Each of the prefetch and the read-ahead may take this share of the host's memory.
constexpr double kSizingMemoryShare = 1.0 / 8;
// A run lasts for at least a whole prefetch, so more than twice the defaults' is kept to this.
constexpr double kLongestPrefetchSeconds = 2;
// Over all loaders. Each takes several descriptors and two ports on loopback.
constexpr double kMostSockets = 8192;

double MostOf(const std::string& key) {
  const Setting& rules = RulesOf(*Only<Scenario>({key}).front());
  return rules.has_max() ? rules.max() : std::numeric_limits<uint32_t>::max();
}

}  // namespace

std::vector<std::string> HandSetSizes(const Run& defaults, const Configuration& configuration,
                                      double memory_bytes, double factor) {
  std::vector<std::string> settings;
  const auto raise = [&](const std::string& key, double chosen, double most) {
    const double value = std::max({chosen, std::min(factor * chosen, most), 1.0});
    settings.push_back(fmt::format("{}={:.0f}", key, std::min(value, MostOf(key))));
  };
  const double room = kSizingMemoryShare * memory_bytes;
  const double sockets = std::min(kMostSockets, static_cast<double>(SocketsToSpare()));
  const double loaders = configuration.loaders;
  const double batches_per_second = SampleRate(defaults) / configuration.batch_size;
  raise("read_ahead_bytes", defaults.reading().read_ahead_bytes(), room / loaders);
  raise("reads_in_flight", defaults.reading().reads_in_flight(), sockets / loaders);
  raise(
      "prefetch", defaults.prefetch(),
      std::min(room / configuration.batch_bytes,
               std::max(2.0 * defaults.prefetch(), kLongestPrefetchSeconds * batches_per_second)));
  if (defaults.has_connections()) raise("connections", defaults.connections(), sockets / loaders);
  return settings;
}

}  // namespace feedbench::bench::validate
