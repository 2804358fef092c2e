// Judging `net`, `stress` and links, on fixed numbers.

#include "bench/commands/net/net.h"
#include "bench/commands/stress/stress.h"
#include "bench/commands/stress/summary.h"
#include "bench/harness/summary/counters.h"
#include "bench/model/bottleneck.h"
#include "bench/result/hosts.h"
#include "tests/bench/fixtures.h"
#include "tests/fixtures.h"

namespace feedbench::bench {
namespace {

using testing::EndsWith;
using testing::HasSubstr;

// 100 MB/s between two hosts of 8 cores, with `more` in the result and `run` in its run.
std::string NetVerdict(const std::string& more, const std::string& run = "") {
  auto result = FromText<Result>(R"(command: "net"
      hosts { role: "trainer" machine_id: "a" cores: 8 network { interface: "eth0" } }
      hosts { role: "server" machine_id: "b" cores: 8 network { send_buffer_bytes: 4e6 } }
      runs { name: "grpc" transport { name: "grpc" hosts { busiest_core: 0.2 } } connections: 1 prefetch: 4
             bytes_per_second { median: 1e8 } samples_per_second { median: 100 }
             stages { name: network stall_share: 1 } })");
  result.MergeFrom(FromText<Result>(more));
  result.mutable_runs(0)->MergeFrom(FromText<Run>(run));
  net::Judge(result);
  return result.verdict();
}

TEST(TransportLimitTest, IsTheLinkUnlessAHostIsBusy) {
  EXPECT_THAT(NetVerdict(""), EndsWith("a host's CPU load could not be read."));
  EXPECT_THAT(NetVerdict("", "transport { hosts { busiest_core: 0.97 } }"),
              EndsWith("link-limited: both hosts had CPU time to spare."));
  EXPECT_THAT(NetVerdict("",
                         "transport { hosts { busiest_core: 0.97 } } server { "
                         "cpu_seconds_per_sample { median: 0.005 } }"),
              EndsWith("host-limited: the server's busiest core was 97% busy."));
  EXPECT_THAT(NetVerdict("", "trainer { cpu_seconds_per_sample { median: 0.01 } }"),
              EndsWith("host-limited: the trainer kept 1.0 cores busy for 1 connection."));
  EXPECT_THAT(
      NetVerdict("", "prefetch: 1 prefetch_stall_share: 0.9"),
      EndsWith(
          "host-limited: a prefetch of 1 cannot keep the connections busy, so try --prefetch 8."));
}

TEST(TransportLimitTest, IsAFullLinkHoweverBusyTheHosts) {
  EXPECT_THAT(NetVerdict("scenario { emulation { link { rate_bytes_per_second: 1.05e8 } } }",
                         "transport { hosts { busiest_core: 1 } }"),
              EndsWith("link-limited: it fills 95% of the emulated link."));
}

TEST(TransportLimitTest, NamesAFullWindow) {
  EXPECT_THAT(NetVerdict("", "clock { round_trip_seconds: 0.03 }"),
              HasSubstr("more --connections"));
}

TEST(SeveralServersTest, TheVerdictSaysWhenMoreWillNotHelp) {
  const auto verdict = [](double decode, double network, double feed) {
    auto result = FromText<Result>(fmt::format(
        R"(command: "run" scenario {{ emulation {{ link {{}} }} }} hosts {{ cores: 8 }} hosts {{ cores: 8 }}
        runs {{ name: "remote" samples_per_second {{ median: 1 }} servers {{}} servers {{}}
                stages {{ name: decode stall_share: {} }} stages {{ name: network stall_share: {} }}
                stages {{ name: feed stall_share: {} }} }})",
        decode, network, feed));
    NameBottlenecks(result);
    return Verdict(result);
  };
  EXPECT_THAT(verdict(1, 0, 0), testing::Not(HasSubstr("will not help")));
  EXPECT_THAT(verdict(0, 1, 0), HasSubstr("share that link, so more servers will not help"));
  EXPECT_THAT(verdict(0, 0, 1), HasSubstr("in the trainer, so more servers will not help"));
}

TEST(SeveralServersTest, ThoseOnOneMachineCountItsCoresOnce) {
  EXPECT_EQ(ServerCores(FromText<Result>(R"(hosts {} hosts { machine_id: "a" cpus: [0, 1] cores: 2 }
      hosts { machine_id: "a" cpus: [0, 1] cores: 2 } hosts { machine_id: "b" cpus: [0, 1] cores: 2 })")),
            4);
}

// For 1, 2, 4 clients and so on.
std::string StressVerdict(const std::vector<double>& rates, double arrival_rate = 0) {
  auto result = FromText<Result>("command: 'stress'");
  if (arrival_rate > 0) result.mutable_scenario()->mutable_stress()->set_arrival_rate(arrival_rate);
  for (const double rate : rates) {
    const int clients = 1 << result.runs_size();
    *result.add_runs() =
        FromText<Run>(fmt::format("name: '{0} clients' samples_per_second {{ median: {1} }} stress "
                                  "{{ clients: {0} batches_per_second {{ median: {1} }} "
                                  "offered_batches_per_second: {2} }}",
                                  clients, rate, clients * arrival_rate));
  }
  result.add_hosts();
  stress::Judge(result);
  return result.verdict();
}

TEST(StressTest, TheKneeIsWhereMoreClientsStopAddingThroughput) {
  EXPECT_THAT(StressVerdict({100, 200, 370, 400, 390}),
              HasSubstr("The rate levels off at 4 clients"));
  EXPECT_THAT(StressVerdict({100, 200, 400}), HasSubstr("still rising"));
  EXPECT_THAT(StressVerdict({100, 200, 120}), HasSubstr("With more clients it falls to 120"));
}

TEST(StressTest, AtAnArrivalRateTheKneeIsTheMostClientsThatAreServed) {
  EXPECT_THAT(StressVerdict({100, 200, 350, 350}, 100),
              HasSubstr("The server keeps up with 2 clients"));
  EXPECT_THAT(StressVerdict({100, 200}, 100),
              HasSubstr("keeps up with the arrival rate of 2 clients"));
  EXPECT_THAT(StressVerdict({50, 50}, 100), HasSubstr("falls behind the arrival rate even"));
}

TEST(StressTest, DriftComparesTheEndWithTheStartOnceSettled) {
  std::vector<Drift::Point> points(10);
  for (size_t i = 0; i < points.size(); ++i) {
    points[i].set_samples_per_second(i < 7 ? 100 : 80);
    points[i].set_resident_bytes(i == 0 ? 1 : i < 7 ? 1000 : 1500);
  }
  EXPECT_NEAR(stress::DriftOf(points).rate_change(), -0.2, 1e-9);
  EXPECT_NEAR(stress::DriftOf(points).memory_change(), 0.5, 1e-9);
  points.back().clear_resident_bytes();
  EXPECT_FALSE(stress::DriftOf(points).has_memory_change());
  EXPECT_FALSE(stress::DriftOf({points[0], points[1]}).has_rate_change());
}

TEST(LinkReportTest, IsOfWhatHappenedInThePeriod) {
  PeriodCounters period;
  period.opened.link = FromText<LinkCounters>(
      "clock_ns: 1000000000 delivered_bytes: 500 segments: 10 delay_seconds: 9 cpu_seconds: 1");
  period.closed.link = FromText<LinkCounters>(
      "clock_ns: 3000000000 delivered_bytes: 900 segments: 14 delay_seconds: 10 cpu_seconds: 2");
  feedbench::Run run;
  AddLinks({period}, run);
  EXPECT_EQ(run.link().bytes_per_second().median(), 200);
  EXPECT_EQ(run.link().round_trip_seconds().median(), 0.5);
  EXPECT_EQ(run.link_emulator_cores(), 0.5);
  EXPECT_FALSE(run.has_storage_link());
}

}  // namespace
}  // namespace feedbench::bench
