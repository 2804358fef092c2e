// Serialising, and the gRPC stream within one process.

#include "bench/commands/net/net.h"
#include "bench/harness/certificates.h"
#include "bench/harness/trials.h"
#include "bench/micro/corpus.h"
#include "common/settings.h"
#include "loader_server/grpc_encoding.h"
#include "loader_server/server.h"
#include "trainer_client/source/trial_source.h"

namespace feedbench::bench {
namespace {

void Serialize(benchmark::State& state, const Corpus& corpus, bool uncopied) {
  const Buffer payload = AllocateResident(kBatchBytes);
  const std::span<uint8_t> bytes(payload.get(), kBatchBytes);
  for ([[maybe_unused]] auto iteration : state) {
    LoadReply reply;
    *reply.mutable_header() = corpus.batches.front().header;
    if (!uncopied) reply.set_chunk(std::string(AsText(bytes)));
    benchmark::DoNotOptimize(uncopied ? loader_server::EncodeUncopied(reply, bytes, payload)
                                      : loader_server::Encode(reply));
  }
  state.SetBytesProcessed(state.iterations() * kBatchBytes);
}

void StreamBatches(benchmark::State& state, const Corpus& corpus, std::string_view transport,
                   bool tls) {
  Site site;
  ServeOptions options;
  ApplyPresets(options);
  options.set_listen("127.0.0.1:0");
  options.set_log_level("off");
  const StatusOr<MemoryFile> identity = NewServerIdentity(*site.route.mutable_access());
  if (Failed(identity.status(), state)) return;
  site.route.mutable_access()->set_tls(tls);
  if (tls) {
    options.set_tls_cert(identity->path());
    options.set_tls_key(identity->path());
  }
  const StatusOr<std::unique_ptr<loader_server::LoaderServer>> server =
      loader_server::LoaderServer::Start(options);
  if (Failed(server.status(), state)) return;
  Target& target = *site.route.add_servers();
  target.set_address((*server)->address().ToString());
  target.set_tls_name((*server)->address().host);
  BufferPool buffers;
  const auto source = trainer_client::TrialSource::Create(
      net::TransportTrial(corpus.scenario, site, transport), nullptr, buffers);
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

}  // namespace

void AddTransportBenchmarks(const Corpus& corpus) {
  const auto add = [](const char* name, auto... arguments) {
    return benchmark::RegisterBenchmark(name, arguments...)
        ->UseRealTime()

        ->Unit(benchmark::kMicrosecond);
  };
  add("Serialize/uncopied", Serialize, std::cref(corpus), true);
  add("Serialize/plain", Serialize, std::cref(corpus), false);
  add("Stream/grpc", StreamBatches, std::cref(corpus), "grpc", false);
  add("Stream/grpc-tls", StreamBatches, std::cref(corpus), "grpc", true)->ThreadRange(1, 2);
  add("Stream/grpc-plain", StreamBatches, std::cref(corpus), "grpc-plain", false);
}

}  // namespace feedbench::bench
