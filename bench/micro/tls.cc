// What TLS costs without gRPC: its ciphers, and a bare OpenSSL stream.

#include <array>
#include <thread>

#include <openssl/evp.h>
#include <openssl/ssl.h>

#include "bench/harness/certificates.h"
#include "bench/micro/corpus.h"
#include "common/openssl.h"
#include "common/socket.h"

namespace feedbench::bench {
namespace {

constexpr int kTlsRecordBytes = 16 << 10;

// One core sealing a batch into TLS records.
void Encrypt(benchmark::State& state, const EVP_CIPHER* cipher) {
  const Owned<EVP_CIPHER_CTX, EVP_CIPHER_CTX_free> context(EVP_CIPHER_CTX_new());
  const std::array<uint8_t, EVP_MAX_KEY_LENGTH> zeros{};
  const Buffer batch = AllocateResident(kBatchBytes);
  std::vector<uint8_t> record(kTlsRecordBytes + EVP_MAX_BLOCK_LENGTH);
  bool ok = EVP_EncryptInit_ex(context.get(), cipher, nullptr, zeros.data(), nullptr) == 1;
  for ([[maybe_unused]] auto iteration : state) {
    for (int64_t at = 0; at < kBatchBytes; at += kTlsRecordBytes) {
      int size = 0;
      ok = ok && EVP_EncryptInit_ex(context.get(), nullptr, nullptr, nullptr, zeros.data()) == 1 &&
           EVP_EncryptUpdate(context.get(), record.data(), &size, batch.get() + at,
                             kTlsRecordBytes) == 1 &&
           EVP_EncryptFinal_ex(context.get(), record.data() + size, &size) == 1;
    }
  }
  if (!ok) state.SkipWithError("OpenSSL refused the cipher");
  state.SetBytesProcessed(state.iterations() * kBatchBytes);
}

// One end of a connection, with OpenSSL's defaults and as many buffers as the gRPC stream has.
class TlsEnd {
 public:
  // With an identity it is the server.
  TlsEnd(const Socket& socket, const Identity* identity) {
    const Owned<SSL_CTX, SSL_CTX_free> context(SSL_CTX_new(TLS_method()));
    tls_.reset(SSL_new(context.get()));
    SSL_set_fd(tls_.get(), socket.fd());
    (identity != nullptr ? SSL_set_accept_state : SSL_set_connect_state)(tls_.get());
    if (identity != nullptr) {
      SSL_use_certificate(tls_.get(), ParseCertificates(identity->certificate).front().get());
      SSL_use_PrivateKey(tls_.get(), ParseKey(identity->key).get());
    }
    for (Buffer& buffer : buffers_) buffer = AllocateResident(kBatchBytes);
  }

  bool SendBatch() { return SSL_write(tls_.get(), NextBuffer(), kBatchBytes) == kBatchBytes; }

  bool ReceiveBatch() {
    for (std::span<uint8_t> rest(NextBuffer(), kBatchBytes); !rest.empty();) {
      size_t got = 0;
      if (SSL_read_ex(tls_.get(), rest.data(), rest.size(), &got) != 1) return false;
      rest = rest.subspan(got);
    }
    return true;
  }

 private:
  uint8_t* NextBuffer() { return buffers_[batches_++ % buffers_.size()].get(); }

  Owned<SSL, SSL_free> tls_;
  std::array<Buffer, kInFlight> buffers_;
  size_t batches_ = 0;
};

Status StreamOverOpenSsl(benchmark::State& state) {
  ASSIGN_OR_RETURN(const TestCredentials credentials, MakeCredentials({}, /*days=*/1));
  ASSIGN_OR_RETURN(const Socket listener, Socket::Listen({"127.0.0.1", 0}));
  std::jthread sender;
  // Closing it ends the sender.
  ASSIGN_OR_RETURN(const Socket client, Socket::Connect({"127.0.0.1", listener.LocalPort()}));
  sender = std::jthread([&, socket = listener.Accept().value()] {
    for (TlsEnd server(socket, &credentials.server); server.SendBatch();) continue;
  });
  TlsEnd receiver(client, nullptr);
  bool ok = true;
  for (uint32_t i = 0; i < 4 * kInFlight; ++i) ok = ok && receiver.ReceiveBatch();
  for ([[maybe_unused]] auto iteration : state) ok = ok && receiver.ReceiveBatch();
  state.SetBytesProcessed(state.iterations() * kBatchBytes);
  return ok ? Status() : Error(StatusCode::kUnavailable, "the TLS stream broke");
}

}  // namespace

void AddTlsBenchmarks() {
  static_assert(kBatchBytes % kTlsRecordBytes == 0);
  const auto add = [](const char* name, auto... arguments) {
    return benchmark::RegisterBenchmark(name, arguments...)
        ->UseRealTime()

        ->Unit(benchmark::kMicrosecond);
  };
  add("Stream/openssl", [](benchmark::State& state) {
    Failed(StreamOverOpenSsl(state), state);
  })->ThreadRange(1, 2);
  add("Cipher/aes-128-gcm", Encrypt, EVP_aes_128_gcm());
  add("Cipher/aes-256-gcm", Encrypt, EVP_aes_256_gcm());
  add("Cipher/chacha20-poly1305", Encrypt, EVP_chacha20_poly1305());
}

}  // namespace feedbench::bench
