// Finding a job's ranks, and placing them on hosts that are described to it.

#include <dlfcn.h>

#include "bench/harness/job/launcher.h"
#include "bench/harness/job/placement.h"
#include "bench/harness/job/rank_info.h"
#include "common/machine.h"
#include "common/text.h"
#include "tests/bench/fixtures.h"

namespace feedbench::bench {
namespace {

using testing::ElementsAre;

// From "NAME=VALUE NAME=VALUE", as "LAUNCHER RANK/RANKS at HOST:PORT".
std::string Launched(std::string_view environment, const std::string& rendezvous = "") {
  const auto variables = [&](const char* name) -> std::optional<std::string> {
    for (const std::string_view pair : Split(environment, ' ')) {
      if (Split(pair, '=').front() == name) return std::string(Split(pair, '=').back());
    }
    return std::nullopt;
  };
  const StatusOr<std::optional<Launch>> found = DetectLaunch(variables, rendezvous);
  if (!found.ok()) return std::string(Message(found.status()));
  if (!*found) return "alone";
  const Launch& launch = **found;
  return fmt::format("{} {}/{} at {}", launch.launcher, launch.rank, launch.ranks,
                     launch.rendezvous.ToString());
}

TEST(LauncherTest, TheInnermostLauncherCounts) {
  const std::string slurm =
      "SLURM_PROCID=1 SLURM_STEP_NUM_TASKS=2 SLURM_STEP_NODELIST=a,b MASTER_PORT=7 ";
  EXPECT_EQ(Launched(slurm), "srun 1/2 at a:7");
  EXPECT_EQ(Launched(slurm + "OMPI_COMM_WORLD_RANK=5 OMPI_COMM_WORLD_SIZE=8 MASTER_ADDR=c"),
            "mpirun 5/8 at c:7");
  EXPECT_EQ(Launched(slurm + "RANK=9 WORLD_SIZE=16 MASTER_ADDR=c"), "torchrun 9/16 at c:7");
  EXPECT_EQ(Launched(slurm + "RANK=0 WORLD_SIZE=1"), "alone");
}

TEST(LauncherTest, PmiWithoutALocalCountIsAJobUnlessSrunStartedIt) {
  const std::string pmi = "PMI_RANK=3 PMI_SIZE=4 MASTER_ADDR=a MASTER_PORT=7";
  EXPECT_EQ(Launched(pmi), "mpirun 3/4 at a:7");
  EXPECT_EQ(Launched(pmi + " SLURM_PROCID=3 SLURM_STEP_NUM_TASKS=4"), "srun 3/4 at a:7");
  // mpirun's helpers are a step of one task for each node.
  EXPECT_EQ(Launched(pmi + " SLURM_PROCID=1 SLURM_STEP_NUM_TASKS=2"), "mpirun 3/4 at a:7");
}

TEST(LauncherTest, ABatchScriptIsNoRank) {
  EXPECT_EQ(Launched("SLURM_PROCID=0 SLURM_NTASKS=16 SLURM_JOB_ID=4"), "alone");
}

TEST(LauncherTest, RankZeroIsOnTheFirstOfSlurmsNodes) {
  const std::string slurm =
      "SLURM_PROCID=0 SLURM_STEP_NUM_TASKS=9 MASTER_PORT=7 SLURM_STEP_NODELIST=";
  EXPECT_EQ(Launched(slurm + "gpu[03-07,09],login"), "srun 0/9 at gpu03:7");
  EXPECT_EQ(Launched(slurm + "r[2,5]n[10-12].ib"), "srun 0/9 at r2n10.ib:7");
}

TEST(LauncherTest, JobsOnOneHostMeetOnLoopbackAtPortsOfTheirOwn) {
  const std::string mpi =
      "OMPI_COMM_WORLD_RANK=1 OMPI_COMM_WORLD_SIZE=2 OMPI_COMM_WORLD_LOCAL_SIZE=2 PMIX_NAMESPACE=";
  EXPECT_THAT(Launched(mpi + "11"), testing::StartsWith("mpirun 1/2 at 127.0.0.1:2"));
  EXPECT_NE(Launched(mpi + "11"), Launched(mpi + "12"));
}

TEST(LauncherTest, LeavesTorchrunsOwnPortAlone) {
  EXPECT_EQ(
      Launched("RANK=1 WORLD_SIZE=2 MASTER_ADDR=a MASTER_PORT=7 TORCHELASTIC_USE_AGENT_STORE=True"),
      "torchrun 1/2 at a:8");
}

TEST(LauncherTest, SaysWhatIsMissingOrWrong) {
  const std::string mpi =
      "OMPI_COMM_WORLD_RANK=1 OMPI_COMM_WORLD_SIZE=2 OMPI_COMM_WORLD_LOCAL_SIZE=1";
  EXPECT_THAT(Launched(mpi), testing::HasSubstr("Pass --rendezvous"));
  EXPECT_EQ(Launched(mpi, "b:9"), "mpirun 1/2 at b:9");
  EXPECT_EQ(Launched("RANK=1 WORLD_SIZE=2 LOCAL_WORLD_SIZE=2", "b:9"),
            "torchrun 1/2 at 127.0.0.1:9");
  EXPECT_EQ(Launched("RANK=2 WORLD_SIZE=2"), "RANK is '2', and not a number from 0 to 1");
}

// Two sockets of two cores of two threads, in the order of the cores, with two GPUs on each.
RankInfo TwoSockets(const std::string& scenario = "", const std::string& name = "a") {
  auto info = FromText<RankInfo>(fmt::format(
      R"(host {{ machine_id: "{0}" name: "{0}" cpus: [0, 4, 1, 5, 2, 6, 3, 7] cores: 8 }}
         gpus {{ bus_id: "w" near_cpus: [2, 3, 6, 7] }} gpus {{ bus_id: "x" near_cpus: [2, 3, 6, 7] }}
         gpus {{ bus_id: "y" near_cpus: [0, 1, 4, 5] }} gpus {{ bus_id: "z" near_cpus: [0, 1, 4, 5] }})",
      name));
  *info.mutable_scenario() = ScenarioOf(scenario);
  return info;
}

RankInfo WithoutGpus(const std::string& host, const std::string& scenario = "") {
  auto info = FromText<RankInfo>(fmt::format("host {{ {} }}", host));
  *info.mutable_scenario() = ScenarioOf(scenario);
  return info;
}

// As "CPUS+RESERVED GPU xWORKERS".
std::vector<std::string> Placed(const std::vector<RankInfo>& infos) {
  std::vector<std::string> places;
  for (const Placement& place : Must(PlaceRanks(infos))) {
    places.push_back(fmt::format("{}+{} {} x{}", FormatCpuList(place.cpus()),
                                 FormatCpuList(place.reserved_cpus()),
                                 place.has_gpu() ? place.gpu_bus_id() : "-", place.workers()));
  }
  return places;
}

TEST(PlacementTest, RanksTakeWholeCoresNearTheirGpus) {
  EXPECT_THAT(Placed(std::vector(4, TwoSockets())),
              ElementsAre("2,6+ w x2", "3,7+ x x2", "0,4+ y x2", "1,5+ z x2"));
  EXPECT_THAT(Placed(std::vector(3, TwoSockets("reserve_cores=1"))),
              ElementsAre("2+6 w x1", "3+7 x x1", "0-1,4+5 y x3"));
}

TEST(PlacementTest, AModelKeepsACoreIfThatLeavesOneForLoading) {
  RankInfo info = TwoSockets("model=cnn");
  info.set_command("run");
  EXPECT_EQ(Placed(std::vector(4, info))[0], "2+6 w x1");
  EXPECT_EQ(Placed(std::vector(8, info))[0], "2+ w x1");
  info.mutable_scenario()->mutable_job()->set_reserve_cores(0);
  EXPECT_EQ(Placed(std::vector(4, info))[0], "2,6+ w x2");
}

TEST(PlacementTest, GpusGoByLocalRankAndNoCoreIsLeftOut) {
  const std::vector infos = {TwoSockets(), TwoSockets("", "b"), TwoSockets()};
  EXPECT_THAT(Placed(infos), ElementsAre("0,2,4,6+ w x4", "0-7+ w x8", "1,3,5,7+ x x4"));
  EXPECT_TRUE(HaveOwnGpus(infos, Must(PlaceRanks(infos))));
}

TEST(PlacementTest, ALoneRankFeedsAndStepsNearItsGpuAndDecodesEverywhere) {
  const std::vector infos = {TwoSockets("reserve_cores=1")};
  EXPECT_THAT(Placed(infos), ElementsAre("0-6+7 w x7"));
  EXPECT_EQ(FormatCpuList(Must(PlaceRanks(infos))[0].feed_cpus()), "2-3,6");
}

TEST(PlacementTest, ARankThatALauncherBoundTakesAGpuNearItsCpus) {
  std::vector<RankInfo> infos;
  for (const uint32_t cpu : {0, 1, 2, 4}) {
    Host& host = *infos.emplace_back(TwoSockets()).mutable_host();
    host.clear_cpus();
    host.add_cpus(cpu);
    host.set_cores(1);
  }
  EXPECT_THAT(Placed(infos), ElementsAre("0+ y x1", "1+ z x1", "2+ w x1", "4+ x x1"));
  const std::vector<Placement> placement = Must(PlaceRanks(infos));
  EXPECT_EQ(std::ranges::count_if(placement, &Placement::far_from_gpu), 1);
  EXPECT_TRUE(placement[3].far_from_gpu());
}

TEST(PlacementTest, RanksCannotShareAnExclusiveGpu) {
  RankInfo info = TwoSockets();
  for (RankInfo::Gpu& gpu : *info.mutable_gpus()) gpu.set_exclusive(true);
  EXPECT_EQ(PlaceRanks(std::vector(4, info)).status(), Status());
  EXPECT_THAT(PlaceRanks(std::vector(5, info)), FailsWith("rank 4 would share GPU 0"));
}

TEST(PlacementTest, RanksThatShareAGpuCannotUseNccl) {
  for (const std::vector<RankInfo>& infos :
       {std::vector(5, TwoSockets()), std::vector(2, TwoSockets("device=cuda:3"))}) {
    EXPECT_FALSE(HaveOwnGpus(infos, Must(PlaceRanks(infos))));
  }
}

TEST(PlacementTest, WhatALauncherGaveARankStaysItsOwn) {
  const RankInfo pair = WithoutGpus("cpus: [2, 3] cores: 2");
  EXPECT_THAT(Placed({WithoutGpus("cpus: [0, 1] cores: 2"), pair, pair}),
              ElementsAre("0-1+ - x2", "2+ - x1", "3+ - x1"));
}

TEST(PlacementTest, WorkersFollowTheQuotaOrDivideWhatWasAsked) {
  EXPECT_THAT(Placed(std::vector(2, WithoutGpus("cpus: [0, 1, 2, 3] cores: 2"))),
              ElementsAre("0-1+ - x1", "2-3+ - x1"));
  EXPECT_THAT(Placed(std::vector(2, WithoutGpus("cpus: [0, 1] cores: 2", "workers=5 bind=off"))),
              ElementsAre("0-1+ - x3", "0-1+ - x2"));
}

TEST(PlacementTest, ContainersOfOneMachineKeepTheirQuotasAndReserveOtherCores) {
  const auto pod = [](const std::string& name) {
    return WithoutGpus("cpus: [0, 1, 2, 3, 4, 5, 6, 7] cores: 3 name: '" + name + "'",
                       "reserve_cores=1");
  };
  EXPECT_THAT(Placed({pod("a"), pod("b")}), ElementsAre("0-2+3 - x2", "4-6+7 - x2"));
}

TEST(PlacementTest, TooFewCoresAreSharedAndCannotBeReserved) {
  EXPECT_THAT(Placed(std::vector(3, WithoutGpus("cpus: [0, 1] cores: 2"))),
              testing::Each("0-1+ - x1"));
  EXPECT_THAT(PlaceRanks(std::vector(2, WithoutGpus("cpus: [0, 1] cores: 2", "reserve_cores=1"))),
              FailsWith("leaves rank 0 no core for loading"));
}

TEST(RankInfoTest, ListsTheDriversGpusAsSysfsNamesThem) {
  // Once it is loaded, it answers to the real one's name.
  ASSERT_NE(dlopen(FEEDBENCH_FAKE_NVIDIA "/libcuda.so.1", RTLD_NOW), nullptr) << dlerror();
  const RankInfo info = DescribeRank(/*with_gpus=*/true);
  ASSERT_EQ(info.gpus_size(), 2);
  EXPECT_EQ(info.gpus(1).bus_id(), "ffff:a1:00.0");
  const uint32_t cpu = AllowedCpus().back();
  const Binding binding({cpu});
  EXPECT_THAT(DescribeRank(/*with_gpus=*/false).host().cpus(), testing::ElementsAre(cpu));
}

}  // namespace
}  // namespace feedbench::bench
