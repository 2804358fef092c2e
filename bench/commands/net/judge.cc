#include <algorithm>
#include <optional>

#include <fmt/core.h>

#include "bench/commands/net/net.h"
#include "bench/model/bottleneck.h"
#include "bench/model/warnings.h"
#include "bench/result/hosts.h"
#include "bench/result/range.h"
#include "bench/result/run.h"
#include "bench/result/verdict.h"
#include "common/text.h"
#include "common/units.h"

namespace feedbench::bench::net {
namespace {

// Of a link's rate, a window or a core.
constexpr double kFull = 0.85;
constexpr double kNeededCores = 0.3;

constexpr std::string_view kLink = "link-limited";
constexpr std::string_view kHost = "host-limited";

struct Limit {
  // Empty if it is not known.
  std::string_view name;
  std::string evidence;
};

// Only the emulator's rate and the interfaces' speeds can be known.
std::optional<Limit> FullLink(const Run& run, const Result& result) {
  const auto full = [&](std::string_view what, double speed) -> std::optional<Limit> {
    // Far over it, the driver's figure is a fiction, as a virtual interface's often is.
    if (speed == 0 || ByteRate(run) < kFull * speed || ByteRate(run) > speed / kFull)
      return std::nullopt;
    return Limit{kLink, fmt::format("it fills {:.0f}% of {}", 100 * ByteRate(run) / speed, what)};
  };
  // Each launched client has a link of its own, and each host an interface.
  std::optional<Limit> limit =
      full("the emulated link", result.scenario().emulation().link().rate_bytes_per_second() *
                                    (result.has_launcher() ? RankCount(result) : 1));
  for (const Host& host : result.hosts()) {
    if (!limit)
      limit = full(fmt::format("the {}'s interface", host.role()),
                   host.network().speed_bytes_per_second() *
                       (host.role() == "trainer" ? TrainerHostCount(result) : 1));
  }
  return limit;
}

std::optional<Limit> BusyHost(const Run& run, const Result& result) {
  for (int i = 0; i < std::min(run.transport().hosts_size(), result.hosts_size()); ++i) {
    const Host& host = result.hosts(i);
    const double cores = BusyCores(run, i == 0 ? run.trainer() : run.server());
    // Other work can fill a core that this run hardly needs.
    const double ours =
        SharesCores(result) ? BusyCores(run, run.trainer()) + BusyCores(run, run.server()) : cores;
    if (const double share = run.transport().hosts(i).busiest_core();
        share >= kFull && ours >= kNeededCores) {
      return Limit{kHost,
                   fmt::format("the {}'s busiest core was {:.0f}% busy", host.role(), 100 * share)};
    }
    // A connection's thread may wander from core to core, and leave none of them full.
    const uint32_t connections = run.connections() * RankCount(result);
    if (cores >= kFull * std::min<double>(i == 0 ? TrainerCores(result) : ServerCores(result),
                                          connections)) {
      return Limit{kHost, fmt::format("the {} kept {:.1f} cores busy for {}", host.role(), cores,
                                      Counted(connections, "connection"))};
    }
  }
  if (run.link().cores() >= kFull) return Limit{kHost, "the link emulator kept a core busy"};
  return std::nullopt;
}

bool FillsTcpWindows(const Run& run, const Result& result) {
  const double window = result.scenario().emulation().has_link()
                            ? result.scenario().emulation().link().window_bytes()
                            : result.hosts(1).network().send_buffer_bytes();
  // The kernel keeps up to half of a socket's buffer for its own records.
  const double share = result.scenario().emulation().has_link() ? kFull : 0.5;
  return window > 0 && ByteRate(run) * run.clock().round_trip_seconds() >=
                           share * window * run.connections() * RankCount(result);
}

Limit LimitOf(const Run& run, const Result& result) {
  if (std::optional<Limit> limit = FullLink(run, result)) return *limit;
  if (std::optional<Limit> limit = BusyHost(run, result)) return *limit;
  if (run.bottleneck() == Stage::prefetch) {
    return {kHost,
            fmt::format("a prefetch of {} cannot keep the connections busy, so try --prefetch {}",
                        run.prefetch(), run.to_try().prefetch())};
  }
  if (!result.scenario().emulation().has_link() && result.hosts(0).network().interface() == "lo") {
    return {kHost, "on loopback there is no network to be the limit"};
  }
  if (FillsTcpWindows(run, result)) {
    return {kLink,
            "each connection is limited by its TCP window, so more --connections would carry more"};
  }
  if (!run.faults().empty()) return {kLink, "the emulated faults held it up"};
  if (result.scenario().emulation().link().has_rate_bytes_per_second()) {
    return {"", "What limits grpc is not known: it filled neither a core nor the link"};
  }
  const auto& hosts = run.transport().hosts();
  if (hosts.size() < 2 || !std::ranges::all_of(hosts, &HostLoad::has_busiest_core)) {
    return {"", "What limits grpc is not known, because a host's CPU load could not be read"};
  }
  return {kLink, "both hosts had CPU time to spare"};
}

// Whether it differs from the grpc run only in how it carries the batches.
bool IsBaseline(const Run& other, const Run& grpc) {
  if (other.transport().name() == "grpc" || !other.has_bytes_per_second()) return false;
  const std::vector<std::string_view> settings = Split(grpc.name(), ' ');
  const std::vector<std::string_view> others = Split(other.name(), ' ');
  return std::all_of(others.begin() + 1, others.end(), [&](std::string_view setting) {
    return std::ranges::count(settings, setting) > 0;
  });
}

Sentences TransportSentences(const Result& result) {
  const Run* grpc = BestGrpc(result);
  if (grpc == nullptr) return {"grpc was not measured."};
  std::vector<std::string> sentences = {fmt::format(
      "{}{} carries {}/s{}.", result.scenario().runs().sweep().empty() ? "" : "At its best, ",
      grpc->name(), FormatBytes(ByteRate(*grpc)),
      result.scenario().emulation().has_link() ? " over the emulated link" : "")};
  for (const Run& other : result.runs()) {
    if (!IsBaseline(other, *grpc)) continue;
    const bool unlike = grpc->transport().tls() && !other.transport().tls();
    sentences.push_back(fmt::format(
        "grpc has {:.2f} times the rate of {}{}{}{}.", ByteRate(*grpc) / ByteRate(other),
        other.transport().name() == "tcp" ? "raw tcp" : "untuned gRPC (grpc-plain)",
        unlike ? " without TLS" : "",
        other.connections() != grpc->connections()
            ? " on " + Counted(other.connections(), "connection")
            : "",
        NoiseRemark(grpc->bytes_per_second(), other.bytes_per_second())));
  }
  sentences.push_back(FaultSentence(*grpc));
  const auto [limit, evidence] = LimitOf(*grpc, result);
  sentences.push_back(limit.empty() ? evidence + "."
                                    : fmt::format("grpc is {}: {}.", limit, evidence));
  return sentences;
}

Evidence NoBaseline(const Run& /*run*/, const Result& result) {
  const auto raw = [](const Run& run) { return run.transport().name() == "tcp"; };
  if (result.partial() || std::ranges::any_of(result.runs(), raw)) return std::nullopt;
  return "tcp was not measured, because the server has no raw TCP port";
}

}  // namespace

void Judge(Result& result) {
  NameBottlenecks(result);
  for (Run& run : *result.mutable_runs()) {
    if (!run.has_bytes_per_second()) continue;
    const std::string_view limit = LimitOf(run, result).name;
    if (!limit.empty()) run.mutable_transport()->set_limit(std::string(limit));
  }
  SetVerdict(TransportSentences, result);
  std::vector<WarningRule> rules = SharedRules();
  rules.push_back({"no_tcp_baseline", NoBaseline, "Start it with --raw-tcp-port."});
  // Of a sweep's many runs, only the one that the verdict names.
  const Run* best = result.scenario().runs().sweep().empty() ? nullptr : BestGrpc(result);
  AddWarnings(rules, result, best != nullptr ? std::vector{best} : std::vector<const Run*>());
}

const Run* BestGrpc(const Result& result) {
  const Run* best = nullptr;
  for (const Run& run : result.runs()) {
    if (run.transport().name() != "grpc" || !run.has_bytes_per_second()) continue;
    if (best == nullptr || ByteRate(run) > ByteRate(*best)) best = &run;
  }
  return best;
}

}  // namespace feedbench::bench::net
