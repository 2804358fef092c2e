#include "bench/cli/command.h"

#include <filesystem>

#include "bench/commands/certs/options.pb.h"
#include "bench/harness/certificates.h"
#include "common/program.h"

namespace feedbench::bench::certs {
namespace {

Status Execute(const Arguments& arguments) {
  ASSIGN_OR_RETURN(const CertsOptions options, arguments.Get<CertsOptions>());
  ASSIGN_OR_RETURN(const OutputOptions output, arguments.Get<OutputOptions>());
  if (output.out().empty()) return UsageError("certs needs --out DIR");
  ASSIGN_OR_RETURN(const TestCredentials made,
                   MakeCredentials({options.hosts().begin(), options.hosts().end()},
                                   static_cast<int>(options.days())));
  RETURN_IF_ERROR(WriteCredentials(made, output.out()));
  return Print(fmt::format(
      "wrote ca.pem, server.pem, server.key, client.pem, client.key and token in {0}\n"
      "serve with:   --tls-cert {1}server.pem --tls-key {1}server.key --token-file {1}token\n"
      "connect with: --tls-ca {1}ca.pem --token-file {1}token\n",
      output.out(), (std::filesystem::path(output.out()) / "").native()));
}

}  // namespace

Command Definition() {
  Syntax syntax{"certs",
                "Makes a test authority, a server's and a client's certificate, and a token.",
                "feedbench certs --out certs --hosts loader,10.0.0.7"};
  syntax.options = Only<OutputOptions>({"out"}) + AllOf<CertsOptions>();
  syntax.takes_scenario = false;
  return {syntax, Execute};
}

}  // namespace feedbench::bench::certs
