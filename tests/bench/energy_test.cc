#include "bench/harness/summary/energy.h"

#include "bench/harness/summary/counters.h"
#include "tests/fixtures.h"

namespace feedbench::bench {
namespace {

// Two seconds at 1,000 samples a second. The trainer's CPUs draw 200 W, its GPUs 600 W, and each
// server's machine 100 W.
feedbench::Run Metered(const std::vector<std::string>& machines, double first_host_share = 1,
                       const std::string& server_counter = "cpu_joules") {
  const auto snapshot = [&](int seconds) {
    Snapshot made{.at = Instant(std::chrono::seconds(seconds)), .machine_id = "trainer"};
    made.host.mutable_energy()->set_cpu_joules(200 * seconds);
    made.host.mutable_energy()->set_gpu_joules(600 * seconds);
    for (const std::string& machine : machines) {
      made.servers.push_back(FromText<ServerDescription>(
          fmt::format("instance: 1 clock_ns: {}000000000 host {{ machine_id: '{}' }} counters {{ "
                      "energy {{ {}: {} }} }}",
                      seconds, machine, server_counter, 100 * seconds)));
    }
    return made;
  };
  feedbench::Run run;
  AddEnergy({FromText<Measurement>("steps: 20 samples: 2000 elapsed_seconds: 2")},
            {{snapshot(5), snapshot(7)}}, first_host_share, run);
  return run;
}

TEST(EnergyTest, EachMachineCountsOnce) {
  const feedbench::Run run = Metered({"a", "a", "b", "trainer"});
  EXPECT_DOUBLE_EQ(run.trainer().cpu_joules_per_sample().median(), 0.2);
  EXPECT_DOUBLE_EQ(run.trainer().gpu_joules_per_sample().median(), 0.6);
  EXPECT_DOUBLE_EQ(run.server().cpu_joules_per_sample().median(), 0.2);
}

TEST(EnergyTest, TheMeteredHostAnswersOnlyForItsOwnRanksSamples) {
  const feedbench::Run run = Metered({"a"}, 0.25);
  EXPECT_DOUBLE_EQ(run.trainer().cpu_joules_per_sample().median(), 0.8);
  EXPECT_DOUBLE_EQ(run.server().cpu_joules_per_sample().median(), 0.1);
}

TEST(EnergyTest, AServerWithoutACounterOrAMachineOfItsOwnHasNoFigure) {
  EXPECT_FALSE(Metered({"a"}, 1, "gpu_joules").has_server());
  EXPECT_FALSE(Metered({"trainer"}).has_server());
}

}  // namespace
}  // namespace feedbench::bench
