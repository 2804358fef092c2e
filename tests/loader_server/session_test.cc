#include "loader_server/session.h"

#include <thread>

#include "tests/fixtures.h"

namespace feedbench::loader_server {
namespace {

TEST(SessionTest, CreditThatOvertakesTheEndOfASendWaitsForIt) {
  pipeline::LoaderThreads threads{1};
  // One batch, and one that gRPC may hold.
  MemoryBudget memory(2'500'000);
  const std::shared_ptr<Session> session = Must(Session::Create(
      FromText<Open>("order { scope: BLANK blank_bytes: 1000000 recipe { batch_size: 1 } }"),
      std::nullopt, threads, memory, 1));
  const std::function<void()> wake = [] {};
  const auto next = [&] {
    std::optional<NextPart> part;
    while (!(part = session->TryNext(wake))) std::this_thread::yield();
    return Must(*part).value();
  };
  const auto one_more = FromText<LoadRequest>("credit: 1");

  session->Accept(one_more);
  const OutgoingPart first = next();
  session->Accept(one_more);
  ASSERT_EQ(session->end(), Status());
  session->Sent(first);
  EXPECT_EQ(next().whole->batch.header.step(), 1);

  session->Accept(FromText<LoadRequest>("credit: 2"));
  EXPECT_THAT(session->end(), FailsWith("memory budget has no room"));
}

}  // namespace
}  // namespace feedbench::loader_server
