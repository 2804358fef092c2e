#include "bench/commands/validate/loopback_store.h"

#include <fcntl.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/sendfile.h>

#include <algorithm>
#include <array>
#include <utility>

namespace feedbench::bench::validate {
namespace {

// What epoll knows the listener and the stop event by. Clients count on from there.
constexpr uint64_t kListenerId = 0;
constexpr size_t kMostRequestBytes = 16 << 10;
// Then the other connections get their turn.
constexpr uint64_t kMostBytesInATurn = 1 << 20;

}  // namespace

StatusOr<std::unique_ptr<LoopbackStore>> LoopbackStore::Start(uint64_t seed) {
  ASSIGN_OR_RETURN(Socket listener, Socket::Listen({"127.0.0.1", 0}));
  std::unique_ptr<LoopbackStore> store(new LoopbackStore(seed, std::move(listener)));
  if (!store->epoll_ || !store->stop_event_ ||
      fcntl(store->listener_.fd(), F_SETFL, O_NONBLOCK) != 0) {
    return SystemError(errno, "starting the store on loopback");
  }
  store->Watch(EPOLL_CTL_ADD, store->listener_.fd(), EPOLLIN, kListenerId);
  store->Watch(EPOLL_CTL_ADD, store->stop_event_.get(), EPOLLIN, kListenerId);
  store->thread_ =
      std::jthread([self = store.get()](const std::stop_token& stop) { self->Run(stop); });
  return store;
}

LoopbackStore::LoopbackStore(uint64_t seed, Socket listener)
    : listener_(std::move(listener)),
      epoll_(epoll_create1(EPOLL_CLOEXEC)),
      stop_event_(eventfd(0, EFD_CLOEXEC)),
      replies_(seed),
      next_id_(kListenerId + 1) {}

StatusOr<std::vector<std::string>> LoopbackStore::Serve(std::string_view bucket,
                                                        const std::string& name,
                                                        const std::filesystem::path& folder) {
  const std::scoped_lock lock(mutex_);
  RETURN_IF_ERROR(replies_.Add(name, folder));
  return std::vector<std::string>{
      fmt::format("data=s3://{}/{}", bucket, name),
      fmt::format("endpoints=http://127.0.0.1:{}", listener_.LocalPort()), "addressing=path",
      "anonymous=true"};
}

void LoopbackStore::Run(const std::stop_token& stop) {
  pthread_setname_np(pthread_self(), "store");
  const std::stop_callback wake(stop, [this] { eventfd_write(stop_event_.get(), 1); });
  std::array<epoll_event, 256> events;
  while (!stop.stop_requested()) {
    while (!delayed_.empty() && delayed_.begin()->first <= Now())
      Handle(delayed_.extract(delayed_.begin()).mapped(), EPOLLOUT);
    int milliseconds = -1;
    if (!delayed_.empty()) {
      const Duration left = std::max<Duration>(delayed_.begin()->first - Now(), {});
      milliseconds = static_cast<int>(std::chrono::ceil<std::chrono::milliseconds>(left).count());
    }
    const int count = epoll_wait(epoll_.get(), events.data(), events.size(), milliseconds);
    for (const epoll_event& event : std::span(events).first(std::max(count, 0)))
      Handle(event.data.u64, event.events);
  }
}

void LoopbackStore::Watch(int operation, int fd, uint32_t events, uint64_t id) const {
  epoll_event event{.events = events, .data = {.u64 = id}};
  epoll_ctl(epoll_.get(), operation, fd, &event);
}

void LoopbackStore::AcceptAll() {
  while (Descriptor fd{accept4(listener_.fd(), nullptr, nullptr, SOCK_CLOEXEC | SOCK_NONBLOCK)}) {
    Watch(EPOLL_CTL_ADD, fd.get(), EPOLLIN, next_id_);
    clients_.emplace(next_id_++, Client{Socket(std::move(fd))});
  }
}

void LoopbackStore::Handle(uint64_t id, uint32_t events) {
  if (id == kListenerId) return AcceptAll();
  const auto found = clients_.find(id);
  if (found == clients_.end()) return;
  Client& client = found->second;
  if (events == EPOLLOUT ? Send(id, client) : Receive(id, client)) return;
  // Closing is not enough while a child that is being spawned holds a copy of the socket.
  Watch(EPOLL_CTL_DEL, client.socket.fd(), 0, id);
  clients_.erase(found);
}

bool LoopbackStore::Receive(uint64_t id, Client& client) {
  std::array<char, 4096> bytes;
  const ssize_t count = recv(client.socket.fd(), bytes.data(), bytes.size(), 0);
  if (count <= 0) return count < 0 && errno == EAGAIN;
  client.received.append(bytes.data(), count);
  return client.received.size() <= kMostRequestBytes && BeginReply(id, client);
}

bool LoopbackStore::BeginReply(uint64_t id, Client& client) {
  constexpr std::string_view kEnd = "\r\n\r\n";
  const size_t end = client.received.find(kEnd);
  if (client.answering || end == std::string::npos) return true;
  {
    const std::scoped_lock lock(mutex_);
    client.reply = replies_.Answer(std::string_view(client.received).substr(0, end));
  }
  client.received.erase(0, end + kEnd.size());
  client.answering = true;
  if (client.reply.delay_seconds == 0) return Send(id, client);
  delayed_.emplace(Now() + FromSeconds(client.reply.delay_seconds), id);
  return true;
}

bool LoopbackStore::Send(uint64_t id, Client& client) {
  S3Reply& reply = client.reply;
  const int fd = client.socket.fd();
  if (!reply.text.empty()) {
    const ssize_t sent = send(fd, reply.text.data(), reply.text.size(),
                              MSG_NOSIGNAL | (reply.length > 0 ? MSG_MORE : 0));
    if (sent < 0 && errno != EAGAIN) return false;
    reply.text.erase(0, std::max<ssize_t>(sent, 0));
  }
  if (reply.text.empty() && reply.length > 0) {
    if (!client.file) client.file = Descriptor(open(reply.file.c_str(), O_RDONLY | O_CLOEXEC));
    auto offset = static_cast<off_t>(reply.offset);
    const ssize_t sent =
        sendfile(fd, client.file.get(), &offset, std::min(reply.length, kMostBytesInATurn));
    if (sent == 0 || (sent < 0 && errno != EAGAIN)) return false;
    reply.offset = offset;
    reply.length -= std::max<ssize_t>(sent, 0);
  }
  const bool unfinished = !reply.text.empty() || reply.length > 0;
  if (std::exchange(client.awaits_room, unfinished) != unfinished)
    Watch(EPOLL_CTL_MOD, fd, unfinished ? EPOLLOUT : EPOLLIN, id);
  if (unfinished) return true;
  client.file = Descriptor();
  client.answering = false;
  return BeginReply(id, client);
}

}  // namespace feedbench::bench::validate
