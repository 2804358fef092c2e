#include "bench/commands/validate/fault_schedule.h"

#include <algorithm>
#include <array>

#include "bench/commands/validate/judge.h"
#include "common/text.h"
#include "pipeline/random.h"

namespace feedbench::bench::validate {
namespace {

// The steps after warm-up last longer, so every fault begins within the run.
constexpr int kLatestFaultMilliseconds = 350;
constexpr int kMostFaultsOnALink = 3;

// One in thirty lasts long enough for a server to be taken for frozen.
int FaultMilliseconds(pipeline::Random& random) {
  return random.Below(30) == 0 ? 3000 + random.Below(1500) : 10 + random.Below(400);
}

void AddRandomLink(std::string_view key, pipeline::Random& random, RandomFaults& schedule) {
  constexpr std::array kKinds = {"reset", "stall", "outage"};
  std::array<std::vector<std::string>, kKinds.size()> times;
  for (int left = 1 + random.Below(kMostFaultsOnALink); left > 0; --left, ++schedule.faults) {
    const size_t kind = random.Next() % kKinds.size();
    std::string time = fmt::format("{}ms", random.Below(kLatestFaultMilliseconds));
    if (kind > 0) time += fmt::format("+{}ms", FaultMilliseconds(random));
    times[kind].push_back(time);
  }
  std::string setting = fmt::format("{}=rtt={}ms", key, random.Below(2) * random.Below(8));
  for (size_t kind = 0; kind < kKinds.size(); ++kind) {
    if (!times[kind].empty())
      setting += fmt::format(",{}={}", kKinds[kind], Join(times[kind], "/"));
  }
  schedule.settings.push_back(setting);
}

void CountEffects(const Run& run, FaultCheck& check) {
  check.set_faults_struck(run.faults_size());
  for (const FaultEffect& effect : run.faults())
    check.set_longest_stall_seconds(
        std::max(check.longest_stall_seconds(), effect.stall_seconds()));
  for (const ServerUse& server : run.servers())
    check.set_server_losses(check.server_losses() + server.losses());
  check.set_store_retries(static_cast<uint32_t>(run.reading().retries()));
}

// It says that a server or the store could not be reached, and not that one of our own processes
// crashed or froze.
bool IsClearError(const RunEnding& ending) {
  const auto says = [&](std::string_view words) {
    return ending.error.find(words) != std::string::npos;
  };
  return ending.fate->ends_with("exited with status 1") && (says("server") || says("endpoint")) &&
         !says("killed by signal") && !says("exited with status") &&
         !says("trainer has stopped answering");
}

}  // namespace

RandomFaults RandomFaults::Of(uint64_t seed, uint32_t number) {
  pipeline::Random random(pipeline::DeriveSeed({pipeline::HashText("faults"), seed, number}));
  RandomFaults schedule;
  schedule.set = &SetsForFaults()[random.Next() % SetsForFaults().size()];
  const bool remote = random.Below(8) > 0;
  // The link to the servers, the one to the store, or both.
  const int links = remote ? 1 + random.Below(3) : 2;
  schedule.settings = {remote ? "mode=remote" : "mode=local"};
  if (remote) schedule.settings.push_back(fmt::format("server_count={}", 1 + random.Below(3)));
  // So that some runs give up, and must say why.
  if (remote && random.Below(10) == 0) schedule.settings.emplace_back("server_timeout=100ms");
  if (random.Below(2) == 0)
    schedule.settings.push_back(fmt::format("prefetch={}", 2 + random.Below(7)));
  if (links != 2) AddRandomLink("link", random, schedule);
  if (links != 1) AddRandomLink("storage_link", random, schedule);
  return schedule;
}

// The step stretches the run over its faults. The small windows and read-ahead keep it reading
// until its end.
std::vector<std::string> FaultRunSettings(uint64_t seed) {
  return {fmt::format("seed={}", seed),
          "epochs=2",
          "batch_size=8",
          "step=10ms",
          "repeats=1",
          "isolate=false",
          "device=none",
          "workers=1",
          "lanes=3",
          "window_bytes=32KiB",
          "block_bytes=16KiB",
          "read_ahead_bytes=64KiB"};
}

void JudgeEnding(const RunEnding& ending, const std::string& digest, FaultCheck& check) {
  const Run run = ending.result ? ending.result->runs(0) : Run();
  CountEffects(run, check);
  if (!ending.fate) return check.set_outcome(kHang);
  const bool whole = ending.result && !ending.result->partial();
  if (whole) check.set_digest(run.audit().digest());
  if (run.audit().missing() > 0 || run.audit().repeated() > 0 ||
      (whole && run.audit().digest() != digest)) {
    check.set_outcome(kOtherDigest);
  } else if (whole && ending.fate->ends_with("exited with status 0")) {
    return check.set_outcome(kSameDigest);
  } else {
    check.set_outcome(IsClearError(ending) ? kClearError : kUnclearError);
  }
  if (!whole || !ending.error.empty())
    check.set_error(Printable(ending.error.empty() ? *ending.fate : ending.error));
}

}  // namespace feedbench::bench::validate
