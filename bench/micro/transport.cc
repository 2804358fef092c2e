// Serialising, the gRPC stream within one process, and the ciphers that TLS would add.

#include <array>

#include <openssl/evp.h>

#include "bench/experiment/trials.h"
#include "bench/micro/corpus.h"
#include "common/settings.h"
#include "loader_server/grpc_encoding.h"
#include "loader_server/server.h"
#include "trainer_client/source/trial_source.h"

namespace feedbench {
namespace {

constexpr uint32_t kInFlight = 4;
constexpr int kTlsRecordBytes = 16 << 10;

void Serialize(benchmark::State& state, const Corpus& corpus, bool uncopied) {
  const Buffer payload = AllocateResident(kBatchBytes);
  const std::span<uint8_t> bytes(payload.get(), kBatchBytes);
  for ([[maybe_unused]] auto iteration : state) {
    LoadReply reply;
    *reply.mutable_header() = corpus.batches.front().header;
    if (!uncopied) reply.set_chunk(std::string(AsText(bytes)));
    benchmark::DoNotOptimize(uncopied ? EncodeUncopied(reply, bytes, payload) : Encode(reply));
  }
  state.SetBytesProcessed(state.iterations() * kBatchBytes);
}

void StreamBatches(benchmark::State& state, const Corpus& corpus, std::string_view transport) {
  ServeOptions options;
  ApplyPresets(options);
  options.set_listen("127.0.0.1:0");
  options.set_log_level("off");
  const StatusOr<std::unique_ptr<LoaderServer>> server = LoaderServer::Start(options);
  if (Failed(server.status(), state)) return;
  Site site;
  site.route.add_servers()->set_address((*server)->address().ToString());
  BufferPool buffers;
  const auto source =
      TrialSource::Create(TransportTrial(corpus.scenario, site, transport), nullptr, buffers);
  if (Failed(source.status(), state)) return;
  const auto next = [&] {
    (*source)->Grant(1);
    return !Failed((*source)->Next().status(), state);
  };
  (*source)->Grant(kInFlight);
  for (uint32_t i = 0; i < 4 * kInFlight; ++i) {
    if (!next()) return;
  }
  for ([[maybe_unused]] auto iteration : state) {
    if (!next()) return;
  }
  state.SetBytesProcessed(state.iterations() * kBatchBytes);
}

// One core sealing a batch into TLS records.
void Encrypt(benchmark::State& state, const EVP_CIPHER* cipher) {
  const std::unique_ptr<EVP_CIPHER_CTX, void (*)(EVP_CIPHER_CTX*)> context(EVP_CIPHER_CTX_new(),
                                                                           EVP_CIPHER_CTX_free);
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

}  // namespace

void AddTransportBenchmarks(const Corpus& corpus) {
  static_assert(kBatchBytes % kTlsRecordBytes == 0);
  const auto add = [](const char* name, auto... arguments) {
    benchmark::RegisterBenchmark(name, arguments...)->UseRealTime()->Unit(benchmark::kMicrosecond);
  };
  add("Serialize/uncopied", Serialize, std::cref(corpus), true);
  add("Serialize/plain", Serialize, std::cref(corpus), false);
  add("Stream/grpc", StreamBatches, std::cref(corpus), "grpc");
  add("Stream/grpc-plain", StreamBatches, std::cref(corpus), "grpc-plain");
  add("Cipher/aes-128-gcm", Encrypt, EVP_aes_128_gcm());
  add("Cipher/aes-256-gcm", Encrypt, EVP_aes_256_gcm());
  add("Cipher/chacha20-poly1305", Encrypt, EVP_chacha20_poly1305());
}

}  // namespace feedbench
