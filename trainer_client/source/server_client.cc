#include "trainer_client/source/server_client.h"

#include "protos/loader.grpc.pb.h"
#include "trainer_client/source/grpc_channel.h"

namespace feedbench::trainer_client {
namespace {

constexpr std::chrono::seconds kProbeTimeout(10);
// The server goes through its whole index.
constexpr std::chrono::seconds kSelectTimeout(120);
constexpr int kMostProbes = 8;
constexpr std::chrono::milliseconds kProbingTime(200);
// To connect, to shake hands and to ask.
constexpr int kTripsOfAFirstCall = 5;

}  // namespace

struct ServerClient::Stub {
  template <typename Request, typename Reply>
  StatusOr<Reply> Call(grpc::Status (Loader::Stub::*method)(grpc::ClientContext*, const Request&,
                                                            Reply*),
                       const Request& request, Duration timeout,
                       const std::stop_token& stop) const {
    grpc::ClientContext call;
    call.set_deadline(std::chrono::system_clock::now() + timeout + kTripsOfAFirstCall * round_trip);
    Authorize(access, call);
    const std::stop_callback cancel(stop, [&call] { call.TryCancel(); });
    Reply reply;
    RETURN_IF_ERROR(FromGrpc((*loader.*method)(&call, request, &reply)));
    return reply;
  }

  Access access;
  Duration round_trip;
  Channel channel;
  std::unique_ptr<Loader::Stub> loader = Loader::NewStub(channel);
};

ServerClient::ServerClient(const Route& route, const Target& server)
    : ServerClient(route, NewChannel(route, server)) {}

ServerClient::ServerClient(const Route& route, const Channel& channel)
    : stub_(new Stub{route.access(), FromSeconds(route.round_trip_seconds()), channel}) {}

ServerClient::ServerClient(ServerClient&&) noexcept = default;

ServerClient::~ServerClient() = default;

StatusOr<ServerDescription> ServerClient::Describe(const DescribeRequest& request, Duration timeout,
                                                   const std::stop_token& stop) const {
  StatusOr<ServerDescription> answer = stub_->Call(&Loader::Stub::Describe, request, timeout, stop);
  return absl::IsDeadlineExceeded(answer.status()) ? absl::UnavailableError("it does not answer")
                                                   : answer;
}

StatusOr<ServerProbe> ServerClient::Probe(const std::stop_token& stop) const {
  ServerProbe probe{.round_trip = Duration::max()};
  const Instant began = Now();
  // One that connects, or waits behind what a session left on its way, says little of the clock.
  const auto delayed = [&] { return probe.round_trip > 1.2 * stub_->round_trip; };
  for (int i = 0; i < kMostProbes && (Now() - began < kProbingTime || (i < 3 && delayed())); ++i) {
    const Instant sent = Now();
    ASSIGN_OR_RETURN(probe.description, Describe({}, kProbeTimeout, stop));
    const Duration round_trip = Now() - sent;
    if (round_trip >= probe.round_trip) continue;
    probe.round_trip = round_trip;
    probe.clock_offset = FromNanos(probe.description.clock_ns()) - (sent + round_trip / 2);
  }
  return probe;
}

StatusOr<DatasetSummary> ServerClient::Select(const SelectRequest& request) const {
  return stub_->Call(&Loader::Stub::Select, request, kSelectTimeout, {});
}

}  // namespace feedbench::trainer_client
