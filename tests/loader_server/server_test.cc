#include <future>

#include "pipeline/dataset/open.h"
#include "pipeline/image/jpeg_encoder.h"
#include "tests/loader_server/server_fixture.h"
#include "trainer_client/source/tcp_connection.h"

namespace feedbench::loader_server {
namespace {

constexpr const char* kEndless =
    "open { order { recipe { batch_size: 2 } } } route { connections: 2 }";

TEST_F(ServerTest, SendsTheLocalBatchesWhateverTheChunksConnectionsAndPrefetch) {
  Start();
  for (const std::string recipe :
       {"payload: UINT8", "payload: FLOAT32", "payload: ENCODED", "transform: 'none'"}) {
    const std::string order = fmt::format(
        "order {{ recipe {{ batch_size: 4 shuffle: true {} }} steps {{ count: 12 }} }}", recipe);
    const std::vector<std::string> local = Must(Load("open { " + order + " }"));
    ASSERT_EQ(local.size(), 12);
    for (const auto& [chunk, connections, prefetch] :
         {std::tuple(0, 1, 1), {4099, 1, 3}, {100'000, 3, 1}, {64 << 20, 4, 16}}) {
      EXPECT_EQ(Must(Load(fmt::format("open {{ {} chunk_bytes: {} }} route {{ connections: {} }}",
                                      order, chunk, connections),
                          prefetch)),
                local)
          << recipe << ", chunk " << chunk;
    }
  }
}

TEST_F(ServerTest, BatchesThatTravelInPartsAreTheSame) {
  Start();
  const std::string order = "order { recipe { batch_size: 4 shuffle: true } steps { count: 12 } }";
  const std::vector<std::string> local = Must(Load("open { " + order + " }"));
  ASSERT_EQ(local.size(), 12);
  for (const auto& [part, connections] : {std::pair(1024, 1), {50'001, 5}, {600'000, 2}}) {
    EXPECT_EQ(Must(Load(fmt::format(
                  "open {{ {} part_bytes: {} chunk_bytes: 20000 }} route {{ connections: {} }}",
                  order, part, connections))),
              local);
  }
}

TEST_F(ServerTest, AServerThatHasMovedIsFoundByItsName) {
  Start();
  const uint16_t port = servers[0]->address().port;
  route.mutable_servers(0)->set_address(fmt::format("127.0.0.2:{}", port));
  const std::string text =
      "route {} open { order { recipe { batch_size: 2 } steps { count: 3 } } }";
  EXPECT_THAT(Load(text), FailsWith("lost the server"));
  route.mutable_servers(0)->set_lookup(fmt::format("localhost:{}", port));
  EXPECT_EQ(Must(Load(text)).size(), 3);
}

TEST_F(ServerTest, TheRawPortOfAGuardedServerNeedsTheTicket) {
  const TempFolder secrets(Files{{"token", "hush"}});
  options.set_token_file(secrets.path() / "token");
  options.set_raw_tcp_port(0);
  Start();
  const ServerDescription description = servers[0]->Describe();
  route.mutable_access()->set_token("hush");
  route.mutable_servers(0)->set_raw_tcp_address(
      fmt::format("127.0.0.1:{}", description.raw_tcp_port()));
  const std::string blank =
      "route {} open { order { recipe { batch_size: 1 } scope: BLANK steps { count: 3 } } }";
  EXPECT_THAT(Load(blank), FailsWith("the connection closed"));
  route.mutable_access()->set_ticket(description.ticket());
  EXPECT_EQ(Must(Load(blank)).size(), 3);
}

TEST_F(ServerTest, SendsNoMoreThanTheCredit) {
  Start();
  const auto source = Must(Connect(kEndless));
  source->Grant(2);
  Must(source->Next());
  Must(source->Next());
  std::future<pipeline::NextBatch> third =
      std::async(std::launch::async, [&] { return source->Next(); });
  EXPECT_EQ(third.wait_for(std::chrono::milliseconds(300)), std::future_status::timeout);
  source->Grant(1);
  EXPECT_EQ(Must(third.get())->header.step(), 2);
}

TEST_F(ServerTest, TimelinesArriveOnTheTrainersClock) {
  Start();
  const auto source = Must(Connect(kEndless));
  const Instant granted = Now();
  source->Grant(1);
  const BatchHeader header = Must(source->Next())->header;
  const Duration error = source->round_trip() / 2;
  EXPECT_GE(FromNanos(header.credited_ns()), granted - error);
  ASSERT_EQ(header.stage_spans_size(), 3);
  EXPECT_EQ(header.stage_spans(2).stage(), StageSpan::NETWORK);
  EXPECT_LE(header.stage_spans(1).ended_ns(), header.stage_spans(2).began_ns());
  EXPECT_LE(FromNanos(header.stage_spans(2).began_ns()),
            FromNanos(header.stage_spans(2).ended_ns()) + error);
}

TEST_F(ServerTest, ItsStorageFailureIsNotMistakenForALostServer) {
  Start();
  const std::filesystem::path file = folder.path() / "class0/0000.jpg";
  std::filesystem::remove(file);
  std::filesystem::create_symlink(file, file);
  EXPECT_THAT(Load(kEndless), testing::AllOf(FailsWith("class0/0000.jpg: cannot open it"),
                                             testing::Not(FailsWith("lost"))));
}

TEST_F(ServerTest, StoppingItFailsItsClients) {
  Start();
  const auto source = Must(Connect(kEndless));
  servers.clear();
  EXPECT_THAT(source->Next(), FailsWith("the server at 127.0.0.1:"));
}

TEST_F(ServerTest, RefusesWhatItDoesNotOfferAndGoesOn) {
  Start();
  const auto refused = [&](const std::string& open) {
    return Load("route {} open { " + open + " }");
  };
  EXPECT_THAT(refused("dataset: '/etc' order { recipe { batch_size: 1 } }"),
              FailsWith("no dataset named '/etc'"));
  EXPECT_THAT(refused("order { recipe { batch_size: 1 } scope: BLANK blank_bytes: 5000000000 }"),
              FailsWith("4 GiB"));
  EXPECT_THAT(refused("order { recipe { batch_size: 1 } } chunk_bytes: 100000000"),
              FailsWith("64 MiB"));
  EXPECT_EQ(Must(refused("dataset: 'photos' order { recipe { batch_size: 1 } steps { count: 2 } }"))
                .size(),
            2);
}

TEST_F(ServerTest, RefusesCreditBeyondItsMemoryBudget) {
  options.set_memory_bytes(10e6);
  Start();
  EXPECT_THAT(Load(kEndless, 100), FailsWith("memory budget"));
}

TEST_F(ServerTest, HoldsBackElasticCreditThatItHasNoRoomFor) {
  options.set_memory_bytes(10e6);
  Start();
  EXPECT_EQ(Must(Load("open { elastic: true order { recipe { batch_size: 2 } steps { count: 120 } "
                      "} } route {}",
                      100))
                .size(),
            120);
}

TEST_F(ServerTest, StrangersOnAnOpenPortCannotCrowdATrainerOut) {
  options.set_plain_port(0);
  options.set_max_clients(1);
  options.set_memory_bytes(200e6);
  Start();
  const Route guarded = route;
  route.mutable_servers(0)->set_address(
      fmt::format("127.0.0.1:{}", servers[0]->Describe().plain_port()));
  const auto blank = [&](int bytes) {
    return Connect(fmt::format(
        "route {{}} open {{ order {{ recipe {{ batch_size: 1 }} scope: BLANK blank_bytes: {} }} }}",
        bytes));
  };
  EXPECT_THAT(blank(80'000'000), FailsWith("memory budget"));
  const std::array strangers = {Must(blank(1)), Must(blank(1)), Must(blank(1)), Must(blank(1))};
  EXPECT_THAT(blank(1), FailsWith("limit of 4 clients"));
  route = guarded;
  EXPECT_EQ(Connect(kEndless).status(), Status());
}

TEST_F(ServerTest, ClaimsTheStoredBytesOfBatchesThatDecodeToLittle) {
  options.set_memory_bytes(2e5);
  Start();
  EXPECT_THAT(Load("route {} open { order { recipe { batch_size: 1 transform: 'resize([1,1])' } "
                   "read_ahead_bytes: 1 } }",
                   100),
              FailsWith("memory budget"));
}

TEST_F(ServerTest, ThePlainPortGivesNoData) {
  options.set_plain_port(0);
  Start();
  route.mutable_servers(0)->set_address(
      fmt::format("127.0.0.1:{}", servers[0]->Describe().plain_port()));
  EXPECT_THAT(Load(kEndless), FailsWith("only blank batches"));
  const trainer_client::ServerClient client(route, route.servers(0));
  EXPECT_THAT(client.Select({}), FailsWith("only blank batches"));
  EXPECT_THAT(Must(client.Probe()).description.datasets(), testing::IsEmpty());
}

TEST_F(ServerTest, RefusesImagesThatDecodeToMoreThanItsMemoryBudget) {
  const pipeline::Size size{2000, 2000};
  const std::vector<uint8_t> black(size.pixels() * pipeline::kChannels);
  ASSERT_EQ(
      WriteFile(folder.path() / "class0/0000.jpg", AsBytes(pipeline::EncodeJpeg(black, size, {}))),
      Status());
  dataset = Must(pipeline::OpenDataset(
      FromText<DataSettings>(fmt::format("data: '{}'", folder.path().native())), Progress()));
  options.set_memory_bytes(10e6);
  Start();
  EXPECT_THAT(
      Load("open { order { recipe { batch_size: 1 transform: 'none' } read_ahead_bytes: 1 } "
           "} route {}"),
      FailsWith("a batch of 12.0 MB does not fit in memory"));
}

TEST_F(ServerTest, ThrottledClientsDoNotHoldUpAnother) {
  Start();
  // Enough to take every worker, if those slept in the throttles. Clients take turns at the
  // workers, so these have had theirs long before the other is done.
  std::vector<std::unique_ptr<trainer_client::TrialSource>> slow;
  while (slow.size() < options.workers()) {
    slow.push_back(
        Must(Connect("open { order { recipe { batch_size: 20 } decode_limit: 0.01 } } route {}")));
    slow.back()->Grant(2);
  }
  EXPECT_EQ(Must(Load("open { order { recipe { batch_size: 4 } steps { count: 200 } } } route {}"))
                .size(),
            200);
}

TEST_F(ServerTest, RefusesAClientTooManyUntilOneLeaves) {
  options.set_max_clients(1);
  Start();
  auto first = Must(Connect(kEndless));
  EXPECT_THAT(Connect(kEndless), FailsWith("limit of 1 client"));
  EXPECT_GT(servers[0]->Describe().streams(), 0);
  first.reset();
  const Instant deadline = Now() + std::chrono::seconds(20);
  while (servers[0]->Describe().streams() > 0) ASSERT_LT(Now(), deadline);
  EXPECT_EQ(Connect(kEndless).status(), Status());
}

TEST_F(ServerTest, TheRawPortGivesNoData) {
  options.set_raw_tcp_port(0);
  Start();
  const auto start = [&](const std::string& scope) {
    return Must(trainer_client::NewTcpConnection(
                    fmt::format("127.0.0.1:{}", servers[0]->Describe().raw_tcp_port())))
        ->Start(FromText<LoadRequest>("open { order { recipe { batch_size: 1 } scope: " + scope +
                                      " } }"));
  };
  EXPECT_EQ(start("BLANK").status(), Status());
  EXPECT_THAT(start("WHOLE"), FailsWith("closed"));
}

TEST_F(ServerTest, RefusesToStartUnsafelyOrAmbiguously) {
  options.set_listen("0.0.0.0:0");
  EXPECT_THAT(LoaderServer::Start(options), FailsWith("pass --insecure"));
  options.set_listen("127.0.0.1:0");
  options.add_data("/somewhere/photos/");
  EXPECT_THAT(LoaderServer::Start(options), FailsWith("two datasets are named 'photos'"));
}

}  // namespace
}  // namespace feedbench::loader_server
