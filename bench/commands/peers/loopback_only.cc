// Preloaded into every peer's processes. A TCP socket that asks for every address gets loopback
// instead: TensorFlow's data service, for one, has no setting for that. It needs only libc, so that
// it suits any Python.

#include <netinet/in.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cstring>

namespace {

int OptionOf(int fd, int level, int name) {
  int value = 0;
  socklen_t size = sizeof value;
  getsockopt(fd, level, name, &value, &size);
  return value;
}

int Bind(int fd, const void* address, socklen_t size) {
  return static_cast<int>(syscall(SYS_bind, fd, address, size));
}

int BindIpv4(int fd, const sockaddr* asked) {
  sockaddr_in address{};
  std::memcpy(&address, asked, sizeof address);
  if (address.sin_addr.s_addr == INADDR_ANY) address.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
  return Bind(fd, &address, sizeof address);
}

int BindIpv6(int fd, const sockaddr* asked) {
  // ::ffff:0.0.0.0 and ::ffff:127.0.0.1, by which such a socket serves IPv4.
  constexpr in6_addr kMappedAny = {{{0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 255, 255, 0, 0, 0, 0}}};
  constexpr in6_addr kMappedLoopback = {{{0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 255, 255, 127, 0, 0, 1}}};
  sockaddr_in6 address{};
  std::memcpy(&address, asked, sizeof address);
  in6_addr& host = address.sin6_addr;
  if (IN6_IS_ADDR_UNSPECIFIED(&host) || IN6_ARE_ADDR_EQUAL(&host, &kMappedAny))
    host = OptionOf(fd, IPPROTO_IPV6, IPV6_V6ONLY) != 0 ? in6addr_loopback : kMappedLoopback;
  return Bind(fd, &address, sizeof address);
}

}  // namespace

// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name)
extern "C" int bind(int fd, const sockaddr* address, socklen_t size) noexcept {
  if (address != nullptr && OptionOf(fd, SOL_SOCKET, SO_TYPE) == SOCK_STREAM) {
    if (size >= sizeof(sockaddr_in) && address->sa_family == AF_INET) return BindIpv4(fd, address);
    if (size >= sizeof(sockaddr_in6) && address->sa_family == AF_INET6)
      return BindIpv6(fd, address);
  }
  return Bind(fd, address, size);
}
