// The link emulator's accuracy, as two plain sockets on either side of it see it.

#include <array>
#include <cmath>
#include <thread>

#include "bench/micro/corpus.h"
#include "bench/result/range.h"
#include "common/link/emulator.h"

namespace feedbench::bench {
namespace {

constexpr double kMegabit = 125e3;

// One connection, with a window that is twice what the rate needs.
struct Crossing {
  static StatusOr<Crossing> Open(double rtt_seconds, double bytes_per_second) {
    Link link;
    link.set_rtt_seconds(rtt_seconds);
    link.set_rate_bytes_per_second(bytes_per_second);
    link.set_window_bytes(std::lround(2 * rtt_seconds * bytes_per_second));
    ASSIGN_OR_RETURN(const Socket listener, Socket::Listen({"127.0.0.1", 0}));
    ASSIGN_OR_RETURN(std::unique_ptr<LinkEmulator> emulator, LinkEmulator::Start(link));
    ASSIGN_OR_RETURN(const Address path, emulator->PathTo({"127.0.0.1", listener.LocalPort()}));
    ASSIGN_OR_RETURN(Socket client, Socket::Connect(path));
    return Crossing{std::move(emulator), std::move(client), listener.Accept().value()};
  }

  std::unique_ptr<LinkEmulator> emulator;
  Socket client;
  Socket server;
};

StatusOr<double> RoundTripSeconds(const Crossing& crossing) {
  constexpr int kTrips = 9;
  std::array<uint8_t, 1> byte{};
  std::vector<double> seconds;
  for (int trip = 0; trip < kTrips; ++trip) {
    const Instant began = Now();
    RETURN_IF_ERROR(crossing.client.Send(byte));
    RETURN_IF_ERROR(crossing.server.Receive(byte));
    RETURN_IF_ERROR(crossing.server.Send(byte));
    RETURN_IF_ERROR(crossing.client.Receive(byte));
    seconds.push_back(ToSeconds(Now() - began));
  }
  return Median(seconds);
}

// Of a second's worth of bytes, after a first quarter of that.
StatusOr<double> BytesPerSecond(const Crossing& crossing, double asked) {
  constexpr int kPieces = 1000;
  const std::vector<uint8_t> piece(std::lround(asked / kPieces));
  const std::jthread sender([&] {
    for (int i = 0; i < kPieces * 5 / 4 && crossing.server.Send(piece).ok(); ++i) continue;
  });
  std::vector<uint8_t> received(piece.size());
  for (int i = 0; i < kPieces / 4; ++i) RETURN_IF_ERROR(crossing.client.Receive(received));
  const Instant began = Now();
  for (int i = 0; i < kPieces; ++i) RETURN_IF_ERROR(crossing.client.Receive(received));
  return static_cast<double>(kPieces * piece.size()) / ToSeconds(Now() - began);
}

void CrossLink(benchmark::State& state) {
  const double rtt_seconds = 1e-3 * static_cast<double>(state.range(0));
  const double bytes_per_second = kMegabit * static_cast<double>(state.range(1));
  for ([[maybe_unused]] auto iteration : state) {
    const StatusOr<Crossing> crossing = Crossing::Open(rtt_seconds, bytes_per_second);
    const StatusOr<double> trip = crossing.ok() ? RoundTripSeconds(*crossing) : crossing.status();
    const StatusOr<double> rate = trip.ok() ? BytesPerSecond(*crossing, bytes_per_second) : trip;
    if (Failed(rate.status(), state)) return;
    state.counters["round_trip/asked"] = *trip / rtt_seconds;
    state.counters["rate/asked"] = *rate / bytes_per_second;
  }
}

}  // namespace

void AddLinkBenchmarks() {
  benchmark::RegisterBenchmark("Link", CrossLink)
      ->ArgNames({"ms", "Mbit"})
      ->ArgsProduct({{5, 60, 200}, {50, 5000}})
      ->Iterations(1)
      ->Unit(benchmark::kSecond);
}

}  // namespace feedbench::bench
