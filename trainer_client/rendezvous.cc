#include "trainer_client/rendezvous.h"

#include <array>
#include <map>
#include <mutex>
#include <stdexcept>
#include <thread>
#include <utility>

#include <openssl/hmac.h>
#include <openssl/rand.h>
#include <openssl/sha.h>

#include "common/secrets.h"
#include "common/socket.h"
#include "common/text.h"
#include "common/thread_set.h"

namespace feedbench::trainer_client {
namespace {

constexpr std::chrono::seconds kHandshakeTimeout(10);
constexpr std::chrono::milliseconds kRetryPause(100);
// A rank has a connection for its agent and one for each of its trainers.
constexpr size_t kConnectionsPerRank = 64;

using Digest = std::array<uint8_t, SHA256_DIGEST_LENGTH>;

// Shows that the sender has the token, which may also guard the data and so is never sent.
Digest ProofOf(const std::string& token, const Digest& challenge) {
  Digest proof{};
  HMAC(EVP_sha256(), token.data(), static_cast<int>(token.size()), challenge.data(),
       challenge.size(), proof.data(), nullptr);
  return proof;
}

bool Admit(const Socket& socket, const std::string& token) {
  socket.SetTimeout(kHandshakeTimeout);
  Digest challenge{};
  Digest proof{};
  if (RAND_bytes(challenge.data(), challenge.size()) != 1 || !socket.Send(challenge).ok() ||
      !socket.Receive(proof).ok()) {
    return false;
  }
  const bool admitted = SameSecret(AsText(proof), AsText(ProofOf(token, challenge)));
  socket.SetTimeout({});
  return socket.Send(std::array{static_cast<uint8_t>(admitted)}).ok() && admitted;
}

StatusOr<Socket> Enter(const Address& address, const std::string& token) {
  ASSIGN_OR_RETURN(Socket socket, Socket::Connect(address));
  socket.SetTimeout(kHandshakeTimeout);
  Digest challenge{};
  std::array<uint8_t, 1> admitted{};
  RETURN_IF_ERROR(socket.Receive(challenge));
  RETURN_IF_ERROR(socket.Send(ProofOf(token, challenge)));
  RETURN_IF_ERROR(socket.Receive(admitted));
  if (admitted[0] == 1) return socket;
  return Error(StatusCode::kUnauthenticated,
               "rank 0 at {} does not have the same token as this rank\nGive every rank the same "
               "--token-file or {}.",
               address.ToString(), kTokenVariable);
}

// In Kubernetes, rank 0 and its name may each come later than the rank that asks.
template <typename Attempt>
auto Retrying(const Rendezvous& at, const Attempt& attempt) {
  const Instant deadline = Now() + FromSeconds(at.join_seconds());
  while (true) {
    auto outcome = attempt();
    if (outcome.ok() || absl::IsUnauthenticated(outcome.status()) || Now() > deadline)
      return outcome;
    std::this_thread::sleep_for(kRetryPause);
  }
}

Address AddressOf(const Rendezvous& at) { return {at.host(), static_cast<uint16_t>(at.port())}; }

// Rank 0's name may not tell it where the others arrive: it may stand for a forwarded address, or
// for loopback on its own host alone. Only a token then allows every address.
StatusOr<Socket> ListenAt(const Rendezvous& at) {
  const Address address = AddressOf(at);
  ASSIGN_OR_RETURN(const bool loopback, Retrying(at, [&] { return IsLoopback(address); }));
  const bool known = loopback ? IsNumericHost(at.host()) || at.host() == "localhost"
                              : Socket::Listen({at.host(), 0}).ok();
  if (known || at.token().empty()) return Socket::Listen(address);
  StatusOr<Socket> both_families = Socket::Listen({"::", address.port});
  return both_families.ok() ? std::move(both_families) : Socket::Listen({"0.0.0.0", address.port});
}

// A store by its one operation.
class RequestStore : public JobStore {
 public:
  void Set(const std::string& key, const std::string& value) final {
    StoreRequest request = About(key);
    request.set_value(value);
    Answer(request);
  }

  void SetFirst(const std::string& key, const std::string& value) final {
    StoreRequest request = About(key);
    request.set_first_value(value);
    Answer(request);
  }

  std::optional<std::string> Find(const std::string& key) final {
    const StoreReply reply = Answer(About(key));
    return reply.has_value() ? std::optional(reply.value()) : std::nullopt;
  }

  int64_t Add(const std::string& key, int64_t amount) final {
    StoreRequest request = About(key);
    request.set_amount(amount);
    return Answer(request).sum();
  }

 private:
  static StoreRequest About(const std::string& key) {
    StoreRequest request;
    request.set_key(key);
    return request;
  }

  virtual StoreReply Answer(const StoreRequest& request) = 0;
};

class StoreServer final : public RequestStore {
 public:
  StoreServer(Socket listener, const Rendezvous& at)
      : listener_(std::move(listener)), acceptor_([this, at] { AcceptRanks(at); }) {}
  ~StoreServer() override { listener_.Shutdown(); }

 private:
  StoreReply Answer(const StoreRequest& request) override {
    const std::scoped_lock lock(mutex_);
    StoreReply reply;
    if (request.has_value()) {
      values_[request.key()] = request.value();
    } else if (request.has_first_value()) {
      values_.try_emplace(request.key(), request.first_value());
    } else if (request.has_amount()) {
      std::string& count = values_[request.key()];
      reply.set_sum(ParseInteger<int64_t>(count).value_or(0) + request.amount());
      count = std::to_string(reply.sum());
    } else if (const auto found = values_.find(request.key()); found != values_.end()) {
      reply.set_value(found->second);
    }
    return reply;
  }

  void AcceptRanks(const Rendezvous& at) {
    ThreadSet connections;
    while (std::optional<Socket> accepted = listener_.Accept()) {
      if (connections.running() >= kConnectionsPerRank * at.ranks()) continue;
      connections.Spawn([this, &at, socket = *std::move(accepted)](const std::stop_token& stop) {
        const std::stop_callback end(stop, [&socket] { socket.Shutdown(); });
        if (Admit(socket, at.token())) AnswerAll(socket);
        socket.Shutdown();
      });
    }
  }

  void AnswerAll(const Socket& socket) {
    StoreRequest request;
    while (socket.ReceiveMessage(request, kMostJobMessageBytes).ok()) {
      if (!socket.SendMessage(Answer(request)).ok()) return;
    }
  }

  std::mutex mutex_;
  std::map<std::string, std::string> values_;
  const Socket listener_;
  std::jthread acceptor_;
};

class StoreClient final : public RequestStore {
 public:
  explicit StoreClient(Socket socket) : socket_(std::move(socket)) {}

 private:
  StoreReply Answer(const StoreRequest& request) override {
    const std::scoped_lock lock(mutex_);
    StoreReply reply;
    Status status = socket_.SendMessage(request);
    if (status.ok()) status = socket_.ReceiveMessage(reply, kMostJobMessageBytes);
    if (status.ok()) return reply;
    // A late reply would be taken for the next request's.
    socket_.Shutdown();
    throw std::runtime_error(std::string(Message(status)));
  }

  std::mutex mutex_;
  const Socket socket_;
};

}  // namespace

StatusOr<std::shared_ptr<JobStore>> ServeJobStore(const Rendezvous& at) {
  StatusOr<Socket> listener = ListenAt(at);
  if (listener.ok()) return std::make_shared<StoreServer>(*std::move(listener), at);
  return Error(StatusCode::kUnavailable,
               "rank 0 cannot listen at {}: {}\nTo choose another place, pass --rendezvous "
               "HOST:PORT.",
               AddressOf(at).ToString(), Message(listener.status()));
}

StatusOr<std::shared_ptr<JobStore>> JoinJobStore(const Rendezvous& at) {
  StatusOr<Socket> socket = Retrying(at, [&] { return Enter(AddressOf(at), at.token()); });
  if (absl::IsUnauthenticated(socket.status())) return socket.status();
  if (!socket.ok()) {
    return Error(StatusCode::kUnavailable,
                 "cannot reach rank 0 at {}: {}\nPass --rendezvous HOST:PORT to every rank, with "
                 "an address of rank 0's host.",
                 AddressOf(at).ToString(), Message(socket.status()));
  }
  socket->SetTimeout(std::chrono::ceil<std::chrono::seconds>(FromSeconds(at.join_seconds())));
  return std::make_shared<StoreClient>(*std::move(socket));
}

}  // namespace feedbench::trainer_client
