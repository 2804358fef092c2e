#include "common/link/emulator.h"

#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/syscall.h>
#include <sys/timerfd.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <map>
#include <mutex>
#include <optional>
#include <utility>
#include <vector>

#include "common/link/flow.h"
#include "common/link/settings.h"
#include "common/thread_set.h"

namespace feedbench {
namespace {

// A core that has slept for long wakes late. So the thread is woken early, and polls for the rest.
constexpr Duration kLongSleep = std::chrono::microseconds(1500);
constexpr Duration kWakingTime = std::chrono::microseconds(200);

struct Arrival {
  Socket client;
  Socket server;
  Instant accepted;
};

struct Connection;
using Connections = std::list<Connection>;
using Timers = std::multimap<Instant, Connection*>;

// A socket, with the flows that leave and reach it.
struct End {
  Connection& connection;
  Flow& outgoing;
  Flow& incoming;
};

struct Connection {
  // The client learns after a round trip that it is connected, and the server half a trip later.
  Connection(Arrival arrival, Wire& up_wire, Wire& down_wire)
      : sockets(std::move(arrival)),
        up(sockets.client, sockets.server, up_wire, sockets.accepted + 2 * up_wire.delay()),
        down(sockets.server, sockets.client, down_wire, sockets.accepted + 3 * up_wire.delay()) {}

  Arrival sockets;
  Flow up;
  Flow down;
  End client{*this, up, down};
  End server{*this, down, up};
  Connections::iterator place;
  // Set while it is among those that sleep.
  std::optional<Timers::iterator> timer;
};

// From Linux 6.12 on, a thread with a short time slice wakes promptly on busy cores. It takes no
// privilege, and earlier kernels ignore it.
void AskForShortSlices() {
  struct {
    uint32_t size, policy;
    uint64_t flags;
    int32_t nice;
    uint32_t priority;
    uint64_t runtime_ns, deadline_ns, period_ns;
  } attributes{};
  if (syscall(SYS_sched_getattr, 0, &attributes, sizeof attributes, 0) != 0) return;
  attributes.runtime_ns = 100'000;
  syscall(SYS_sched_setattr, 0, &attributes, 0);
}

double ThreadCpuSeconds(std::jthread& thread) {
  clockid_t clock{};
  timespec used{};
  pthread_getcpuclockid(thread.native_handle(), &clock);
  clock_gettime(clock, &used);
  return static_cast<double>(used.tv_sec) + 1e-9 * static_cast<double>(used.tv_nsec);
}

}  // namespace

// The thread that moves every connection's bytes.
class LinkEmulator::Relay {
 public:
  Relay(const Link& link, FaultSchedule faults)
      : faults_(std::move(faults)), up_(link), down_(link) {}

  Status Start() {
    if (!epoll_ || !alarm_ || !bell_) return SystemError(errno, "starting the link emulator");
    Watch(alarm_.get(), EPOLLIN, nullptr);
    Watch(bell_.get(), EPOLLIN, nullptr);
    thread_ = std::jthread([this](const std::stop_token& stop) { Run(stop); });
    return {};
  }

  void Add(Arrival arrival) {
    const std::scoped_lock lock(mutex_);
    arrivals_.push_back(std::move(arrival));
    Ring();
  }

  void SetOrigin(std::optional<Instant> origin) {
    const std::scoped_lock lock(mutex_);
    wanted_origin_ = origin;
    Ring();
  }

  LinkCounters counters() {
    const std::scoped_lock lock(mutex_);
    LinkCounters counters = published_;
    counters.set_clock_ns(ToNanos(Now()));
    counters.set_cpu_seconds(ThreadCpuSeconds(thread_));
    return counters;
  }

 private:
  void Ring() const { eventfd_write(bell_.get(), 1); }

  void Watch(int fd, uint32_t events, End* end) const {
    epoll_event event{.events = events | EPOLLET, .data = {.ptr = end}};
    epoll_ctl(epoll_.get(), EPOLL_CTL_ADD, fd, &event);
  }

  // Closing a socket is not enough while a child that is being spawned holds a copy of it.
  void Unwatch(const Connection& connection) const {
    epoll_ctl(epoll_.get(), EPOLL_CTL_DEL, connection.sockets.client.fd(), nullptr);
    epoll_ctl(epoll_.get(), EPOLL_CTL_DEL, connection.sockets.server.fd(), nullptr);
  }

  void Run(const std::stop_token& stop) {
    pthread_setname_np(pthread_self(), "link");
    AskForShortSlices();
    const std::stop_callback wake(stop, [this] { Ring(); });
    while (!stop.stop_requested()) {
      Exchange();
      const Instant next_fault = PlayFaults();
      WakeUntil(Now());
      Move();
      Await(std::min(next_fault, PutToSleep()));
    }
  }

  void Wake(Connection& connection) {
    if (!connection.timer) return;
    timers_.erase(*std::exchange(connection.timer, std::nullopt));
    connections_.splice(connections_.end(), sleeping_, connection.place);
  }

  void WakeUntil(Instant time) {
    while (!timers_.empty() && timers_.begin()->first <= time) Wake(*timers_.begin()->second);
  }

  // Of thousands, most wait for a delay to pass. Those that wait for the wire keep their place in
  // the line. Returns when any has more to do.
  Instant PutToSleep() {
    const Instant soon = std::max({Now(), up_.open_at(), down_.open_at()});
    Instant first = Instant::max();
    for (auto next = connections_.begin(); next != connections_.end();) {
      Connection& connection = *next++;
      const Instant event = std::min(connection.up.NextEvent(), connection.down.NextEvent());
      first = std::min(first, event);
      if (event <= soon) continue;
      connection.timer = timers_.emplace(event, &connection);
      sleeping_.splice(sleeping_.end(), connections_, connection.place);
    }
    return timers_.empty() ? first : std::min(first, timers_.begin()->first);
  }

  // With the other threads.
  void Exchange() {
    const std::scoped_lock lock(mutex_);
    published_ = counters_;
    if (std::exchange(origin_, wanted_origin_) != wanted_origin_) {
      faults_played_ = 0;
      out_until_ = {};
      stalled_until_ = std::min(stalled_until_, Now());
      HoldAll();
    }
    for (Arrival& arrival : std::exchange(arrivals_, {})) {
      Connection& connection = connections_.emplace_back(std::move(arrival), up_, down_);
      connection.place = std::prev(connections_.end());
      Hold(connection);
      Watch(connection.sockets.client.fd(), EPOLLIN | EPOLLOUT | EPOLLRDHUP, &connection.client);
      Watch(connection.sockets.server.fd(), EPOLLIN | EPOLLOUT | EPOLLRDHUP, &connection.server);
    }
  }

  // Returns when the next one is due.
  Instant PlayFaults() {
    const Instant now = Now();
    if (now < out_until_) ResetAll();
    for (; origin_; ++faults_played_) {
      const std::optional<Fault> fault = faults_.At(faults_played_);
      if (!fault) break;
      const Instant start = *origin_ + FromSeconds(fault->at_seconds());
      if (start > now) return start;
      Instant& until = fault->kind() == "stall" ? stalled_until_ : out_until_;
      until = std::max(until, start + FromSeconds(fault->length_seconds()));
      if (fault->kind() != "stall") ResetAll();
      HoldAll();
    }
    return Instant::max();
  }

  void Hold(Connection& connection) const {
    connection.up.Hold(stalled_until_);
    connection.down.Hold(stalled_until_);
  }

  void HoldAll() {
    WakeUntil(Instant::max());
    for (Connection& connection : connections_) Hold(connection);
  }

  void ResetAll() {
    WakeUntil(Instant::max());
    for (const Connection& connection : connections_) {
      connection.sockets.client.ResetOnClose();
      connection.sockets.server.ResetOnClose();
      Unwatch(connection);
    }
    connections_.clear();
  }

  // A segment for each connection. Those that were sending go to the back of the line.
  void Move() {
    Connections served;
    const Instant now = Now();
    for (auto next = connections_.begin(); next != connections_.end();) {
      const auto connection = next++;
      const bool sent_up = connection->up.Send(now);
      const bool sent_down = connection->down.Send(now);
      connection->up.Deliver(now, counters_);
      const size_t bytes = connection->down.Deliver(now, counters_);
      counters_.set_delivered_bytes(counters_.delivered_bytes() + bytes);
      if (connection->up.done() && connection->down.done()) {
        Unwatch(*connection);
        connections_.erase(connection);
      } else if (sent_up || sent_down) {
        served.splice(served.end(), connections_, connection);
      }
    }
    connections_.splice(connections_.end(), served);
  }

  // Until a socket changes, or `deadline`.
  void Await(Instant deadline) {
    const Duration left = deadline - Now();
    const bool due = left <= Duration::zero() || (deadline == awaited_ && left <= kWakingTime);
    if (!due && std::exchange(awaited_, deadline) != deadline) {
      const int64_t nanos = ToNanos(left > kLongSleep ? deadline - kWakingTime : deadline);
      const itimerspec time{.it_value = {nanos / std::nano::den, nanos % std::nano::den}};
      timerfd_settime(alarm_.get(), TFD_TIMER_ABSTIME, &time, nullptr);
    }
    std::array<epoll_event, 64> events;
    const int count = epoll_wait(epoll_.get(), events.data(), events.size(), due ? 0 : -1);
    for (const epoll_event& event : std::span(events).first(std::max(count, 0))) {
      const auto* end = static_cast<const End*>(event.data.ptr);
      if (end == nullptr) continue;
      Wake(end->connection);
      if ((event.events & EPOLLIN) != 0) end->outgoing.SenderHasBytes();
      if ((event.events & (EPOLLRDHUP | EPOLLHUP)) != 0) end->outgoing.SenderHasClosed();
      if ((event.events & (EPOLLOUT | EPOLLERR)) != 0) end->incoming.ReceiverHasRoom();
    }
  }

  const Descriptor epoll_{epoll_create1(EPOLL_CLOEXEC)};
  const Descriptor alarm_{timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC)};
  const Descriptor bell_{eventfd(0, EFD_CLOEXEC)};
  const FaultSchedule faults_;

  std::mutex mutex_;
  std::vector<Arrival> arrivals_;
  std::optional<Instant> wanted_origin_;
  LinkCounters published_;

  // These belong to the thread.
  Wire up_;
  Wire down_;
  // Those that are awake.
  Connections connections_;
  Connections sleeping_;
  Timers timers_;
  LinkCounters counters_;
  Instant awaited_;
  std::optional<Instant> origin_;
  size_t faults_played_ = 0;
  Instant stalled_until_;
  Instant out_until_;

  std::jthread thread_;
};

StatusOr<std::unique_ptr<LinkEmulator>> LinkEmulator::Start(const Link& link) {
  ASSIGN_OR_RETURN(FaultSchedule faults, FaultSchedule::Parse(link));
  auto relay = std::make_unique<Relay>(link, std::move(faults));
  RETURN_IF_ERROR(relay->Start());
  return std::unique_ptr<LinkEmulator>(new LinkEmulator(std::move(relay)));
}

LinkEmulator::LinkEmulator(std::unique_ptr<Relay> relay) : relay_(std::move(relay)) {}

LinkEmulator::~LinkEmulator() = default;

StatusOr<Address> LinkEmulator::PathTo(const Address& target) {
  ASSIGN_OR_RETURN(Socket listener, Socket::Listen({"127.0.0.1", 0}));
  Path& path = paths_.emplace_back(std::move(listener));
  path.acceptor = std::jthread([this, &path, target] {
    // The target may itself be far away, or gone.
    ThreadSet connecting;
    while (std::optional<Socket> accepted = path.listener.Accept()) {
      connecting.Spawn([this, &target, client = *std::move(accepted),
                        began = Now()](const std::stop_token&) mutable {
        Arrival arrival{std::move(client), Socket(Descriptor()), began};
        StatusOr<Socket> server = Socket::Connect(target);
        if (!server.ok()) return arrival.client.ResetOnClose();
        arrival.server = *std::move(server);
        relay_->Add(std::move(arrival));
      });
    }
  });
  return Address{"127.0.0.1", path.listener.LocalPort()};
}

void LinkEmulator::ScheduleFaults(Instant origin) { relay_->SetOrigin(origin); }

void LinkEmulator::CancelFaults() { relay_->SetOrigin(std::nullopt); }

LinkCounters LinkEmulator::counters() const { return relay_->counters(); }

}  // namespace feedbench
