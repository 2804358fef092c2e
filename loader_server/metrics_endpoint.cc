#include "loader_server/metrics_endpoint.h"

#include <poll.h>

#include <array>
#include <optional>
#include <utility>

#include <openssl/ssl.h>

#include "common/openssl.h"
#include "common/text.h"
#include "common/thread_set.h"

namespace feedbench::loader_server {
namespace {

constexpr size_t kMostScrapes = 64;
constexpr size_t kMostScrapeRequestBytes = 16 << 10;
// From accepting a connection to closing it.
constexpr std::chrono::seconds kScrapeTimeout(10);

using BioChain = Owned<BIO, BIO_free_all>;

// Null if OpenSSL refuses something.
BioChain NewTlsFilter(const ScrapeAccess& access) {
  const Owned<SSL_CTX, SSL_CTX_free> owned(SSL_CTX_new(TLS_server_method()));
  SSL_CTX* context = owned.get();
  const std::vector<Certificate> chain = ParseCertificates(access.identity.certificate);
  if (context == nullptr || chain.empty() ||
      SSL_CTX_set_min_proto_version(context, TLS1_2_VERSION) != 1 ||
      SSL_CTX_use_certificate(context, chain.front().get()) != 1 ||
      SSL_CTX_use_PrivateKey(context, ParseKey(access.identity.key).get()) != 1) {
    return nullptr;
  }
  for (size_t i = 1; i < chain.size(); ++i) SSL_CTX_add1_chain_cert(context, chain[i].get());
  for (const Certificate& authority : ParseCertificates(access.client_authorities))
    X509_STORE_add_cert(SSL_CTX_get_cert_store(context), authority.get());
  if (!access.client_authorities.empty())
    SSL_CTX_set_verify(context, SSL_VERIFY_PEER | SSL_VERIFY_FAIL_IF_NO_PEER_CERT, nullptr);
  // No session can be resumed, since the context ends with its connection.
  SSL_CTX_set_options(context, SSL_OP_NO_TICKET);
  SSL_CTX_set_num_tickets(context, 0);
  return BioChain(BIO_new_ssl(context, /*client=*/0));
}

// One request and its response. The deadline is for all of it, however the client spaces its bytes.
class HttpExchange {
 public:
  HttpExchange(const Socket& socket, const ScrapeAccess& access)
      : fd_(socket.fd()), chain_(BIO_new_socket(fd_, BIO_NOCLOSE)) {
    BIO_socket_nbio(fd_, 1);
    if (access.identity.key.empty()) return;
    BioChain tls = NewTlsFilter(access);
    if (tls) BIO_push(tls.get(), chain_.release());
    chain_ = std::move(tls);
  }

  // The request line and the headers.
  std::optional<std::string> ReadHead() {
    std::string head;
    std::array<char, 4096> part{};
    while (chain_ && head.size() < kMostScrapeRequestBytes) {
      const int size = BIO_read(chain_.get(), part.data(), part.size());
      if (size <= 0 && !AwaitSocket()) break;
      if (size > 0) head.append(part.data(), size);
      if (const size_t end = head.find("\r\n\r\n"); end != std::string::npos)
        return head.substr(0, end);
    }
    return std::nullopt;
  }

  void Respond(std::string_view status, std::string_view body, std::string_view headers = "") {
    const std::string response = fmt::format(
        "HTTP/1.1 {}\r\nContent-Type: text/plain; version=0.0.4; charset=utf-8\r\n"
        "Content-Length: {}\r\nConnection: close\r\n{}\r\n{}",
        status, body.size(), headers, body);
    for (std::string_view rest = response; !rest.empty();) {
      const int size = BIO_write(chain_.get(), rest.data(), static_cast<int>(rest.size()));
      if (size <= 0 && !AwaitSocket()) return;
      if (size > 0) rest.remove_prefix(size);
    }
    BIO_ssl_shutdown(chain_.get());
  }

 private:
  // After a call that moved nothing: whether to make it again.
  bool AwaitSocket() const {
    const auto left = std::chrono::ceil<std::chrono::milliseconds>(deadline_ - Now());
    if (!BIO_should_retry(chain_.get()) || left.count() <= 0) return false;
    pollfd socket{fd_, POLLOUT};
    if (BIO_should_read(chain_.get())) socket.events = POLLIN;
    return poll(&socket, 1, static_cast<int>(left.count())) != 0;
  }

  const int fd_;
  const Instant deadline_ = Now() + kScrapeTimeout;
  BioChain chain_;
};

std::string_view BearerTokenIn(std::string_view head) {
  constexpr std::string_view kName = "authorization:";
  constexpr std::string_view kScheme = "bearer ";
  for (const std::string_view line : Split(head, '\n')) {
    if (!Lowercase(line).starts_with(kName)) continue;
    const std::string_view value = Trim(line.substr(kName.size()));
    if (Lowercase(value).starts_with(kScheme)) return Trim(value.substr(kScheme.size()));
  }
  return "";
}

}  // namespace

StatusOr<ScrapeAccess> ScrapeAccess::At(const Address& address, ScrapeAccess servers,
                                        bool insecure) {
  ASSIGN_OR_RETURN(const bool loopback, IsLoopback(address));
  const bool guarded = !servers.identity.key.empty() &&
                       (!servers.token.empty() || !servers.client_authorities.empty());
  if (!loopback && guarded) return servers;
  if (loopback || insecure) return ScrapeAccess();
  return UsageError(
      "{} is beyond loopback, where anyone who can {} could read the metrics\n"
      "Pass --tls-cert and --tls-key, with --token-file or --tls-client-ca, which a scrape then "
      "needs too.\nOr, on a network that you trust, pass --insecure.",
      address.host, servers.token.empty() ? "connect" : "overhear the token");
}

MetricsEndpoint::MetricsEndpoint(Socket listener, std::function<ScrapeAccess()> access,
                                 std::function<std::string()> page)
    : listener_(std::move(listener)),
      access_(std::move(access)),
      page_(std::move(page)),
      acceptor_([this] { AcceptScrapes(); }) {}

void MetricsEndpoint::AcceptScrapes() const {
  ThreadSet scrapes;
  while (std::optional<Socket> accepted = listener_.Accept()) {
    if (scrapes.running() >= kMostScrapes) continue;
    scrapes.Spawn([this, socket = *std::move(accepted)](const std::stop_token& stop) {
      const std::stop_callback end(stop, [&socket] { socket.Shutdown(); });
      Answer(socket);
      socket.Shutdown();
    });
  }
}

void MetricsEndpoint::Answer(const Socket& socket) const {
  const ScrapeAccess access = access_();
  HttpExchange exchange(socket, access);
  const std::optional<std::string> head = exchange.ReadHead();
  if (!head) return;
  if (!access.token.empty() && !SameSecret(BearerTokenIn(*head), access.token)) {
    exchange.Respond("401 Unauthorized", "Send the server's token as a bearer token.\n",
                     "WWW-Authenticate: Bearer\r\n");
  } else if (head->starts_with("GET /metrics ") || head->starts_with("GET /metrics?")) {
    exchange.Respond("200 OK", page_());
  } else {
    exchange.Respond("404 Not Found", "There is only GET /metrics.\n");
  }
}

}  // namespace feedbench::loader_server
