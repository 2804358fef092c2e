#include "bench/experiment/link_emulator.h"

#include <algorithm>
#include <array>
#include <condition_variable>
#include <mutex>
#include <utility>

#include "common/bounded_queue.h"
#include "common/buffer_pool.h"
#include "common/pacer.h"
#include "common/thread_set.h"

namespace feedbench {
namespace {

constexpr size_t kBlockBytes = 1 << 20;
// A block is replaced when it has less room than this.
constexpr size_t kLeastReadBytes = 64 << 10;
// In one direction of one connection. Credit bounds the bytes in them long before this does.
constexpr size_t kMostParcels = 1 << 14;

// One direction of the link, which all connections share.
struct Direction {
  explicit Direction(const Link& link)
      : delay(FromSeconds(link.rtt_seconds() / 2)),
        // A millisecond's worth, so that connections take turns.
        parcel_bytes(link.has_rate_bytes_per_second()
                         ? static_cast<size_t>(link.rate_bytes_per_second() / 1000)
                         : kBlockBytes),
        pacer(link.rate_bytes_per_second()) {}

  const Duration delay;
  const size_t parcel_bytes;
  Pacer pacer;
};

// One direction of a connection.
class DelayLine {
 public:
  DelayLine(const Socket& from, const Socket& to, Direction& direction, const std::stop_token& stop)
      : receiver_([this, &from, &direction] { Receive(from, direction); }),
        sender_([this, &from, &to, stop] {
          if (!Forward(to, stop)) from.Shutdown();
          parcels_.Close();
          to.FinishSending();
        }) {}

 private:
  struct Parcel {
    Instant due;
    std::span<const uint8_t> bytes;
    Buffer block;
  };

  void Receive(const Socket& from, Direction& direction) {
    Buffer block;
    std::span<uint8_t> room;
    while (true) {
      if (room.size() < kLeastReadBytes) {
        block = blocks_.Acquire(kBlockBytes);
        if (!block) break;
        room = {block.get(), kBlockBytes};
      }
      const size_t size =
          from.ReceiveSome(room.first(std::min(room.size(), direction.parcel_bytes)));
      direction.pacer.Admit(size);
      // The last parcel is empty, so that the end of the stream is delayed too.
      if (!parcels_.Push({Now() + direction.delay, room.first(size), block}) || size == 0) break;
      room = room.subspan(size);
    }
    parcels_.Close();
  }

  // False if it had to give up.
  bool Forward(const Socket& to, const std::stop_token& stop) {
    std::mutex mutex;
    std::condition_variable_any stopped;
    std::unique_lock lock(mutex);
    while (const std::optional<Parcel> parcel = parcels_.Pop()) {
      if (parcel->due > Now()) stopped.wait_until(lock, stop, parcel->due, [] { return false; });
      if (!to.Send(parcel->bytes).ok()) return false;
    }
    return true;
  }

  BufferPool blocks_;
  BoundedQueue<Parcel> parcels_{kMostParcels};
  std::jthread receiver_;
  std::jthread sender_;
};

void Relay(const Socket& client, const Address& target, std::array<Direction, 2>& directions,
           const std::stop_token& stop) {
  const StatusOr<Socket> server = Socket::Connect(target);
  if (!server.ok()) return;
  const std::stop_callback cut(stop, [&] {
    client.Shutdown();
    server->Shutdown();
  });
  const DelayLine up(client, *server, directions[0], stop);
  const DelayLine down(*server, client, directions[1], stop);
}

}  // namespace

StatusOr<std::unique_ptr<LinkEmulator>> LinkEmulator::Start(const Address& target,
                                                            const Link& link) {
  ASSIGN_OR_RETURN(Socket listener, Socket::Listen({"127.0.0.1", 0}));
  return std::unique_ptr<LinkEmulator>(new LinkEmulator(std::move(listener), target, link));
}

LinkEmulator::LinkEmulator(Socket listener, const Address& target, const Link& link)
    : listener_(std::move(listener)), acceptor_([this, target, link] {
        std::array directions = {Direction(link), Direction(link)};
        ThreadSet relays;
        while (std::optional<Socket> accepted = listener_.Accept()) {
          relays.Spawn(
              [client = *std::move(accepted), target, &directions](const std::stop_token& stop) {
                Relay(client, target, directions, stop);
                // The socket itself closes only when this thread is let go of.
                client.Shutdown();
              });
        }
      }) {}

}  // namespace feedbench
