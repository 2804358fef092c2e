#include "trainer_client/source/tls_diagnosis.h"

#include <openssl/err.h>
#include <openssl/ssl.h>
#include <openssl/x509v3.h>

#include "common/bytes.h"
#include "common/openssl.h"
#include "common/socket.h"

namespace feedbench::trainer_client {
namespace {

constexpr std::chrono::seconds kTimeout(2);
constexpr std::string_view kHttp2 = "\x02h2";

using Context = Owned<SSL_CTX, SSL_CTX_free>;

struct Handshake {
  bool speaks_tls = false;
  long verdict = X509_V_OK;
  bool asked_for_certificate = false;
  // The server went on to speak.
  bool admitted = false;
  bool timed_out = false;
};

Context ContextFor(const Access& access) {
  Context context(SSL_CTX_new(TLS_client_method()));
  SSL_CTX_set_alpn_protos(context.get(), AsBytes(kHttp2).data(), kHttp2.size());
  if (access.authorities().empty()) SSL_CTX_set_default_verify_paths(context.get());
  for (const Certificate& authority : ParseCertificates(access.authorities())) {
    X509_STORE_add_cert(SSL_CTX_get_cert_store(context.get()), authority.get());
  }
  const std::vector<Certificate> chain = ParseCertificates(access.certificate());
  for (const Certificate& link : chain) {
    if (&link == chain.data()) {
      SSL_CTX_use_certificate(context.get(), link.get());
      SSL_CTX_use_PrivateKey(context.get(), ParseKey(access.key()).get());
    } else {
      SSL_CTX_add1_chain_cert(context.get(), link.get());
    }
  }
  return context;
}

Handshake Shake(const Socket& socket, const Access& access, const std::string& name) {
  Handshake found;
  const Context context = ContextFor(access);
  const Owned<SSL, SSL_free> tls(SSL_new(context.get()));
  SSL_set_fd(tls.get(), socket.fd());
  SSL_set1_host(tls.get(), name.c_str());
  SSL_set_cert_cb(
      tls.get(),
      [](SSL*, void* asked) {
        *static_cast<bool*>(asked) = true;
        return 1;
      },
      &found.asked_for_certificate);
  ERR_clear_error();
  uint8_t byte = 0;
  int outcome = SSL_connect(tls.get());
  // TLS 1.3 turns a client away only after the handshake.
  if (outcome == 1) outcome = SSL_read(tls.get(), &byte, 1);
  found.admitted = outcome == 1;
  found.timed_out = SSL_get_error(tls.get(), outcome) == SSL_ERROR_WANT_READ;
  found.speaks_tls = SSL_get0_peer_certificate(tls.get()) != nullptr;
  found.verdict = SSL_get_verify_result(tls.get());
  return found;
}

Status Denied(std::string_view reason) { return Error(StatusCode::kUnauthenticated, "{}", reason); }

}  // namespace

Status DiagnoseTls(const Access& access, const Target& server) {
  const StatusOr<Socket> socket =
      Socket::Connect(Address::Parse(server.address()).value_or(Address()));
  if (!socket.ok()) return {};
  socket->SetTimeout(kTimeout);
  const Handshake found = Shake(*socket, access, server.tls_name());
  if (!access.tls()) {
    return found.speaks_tls ? Denied("it speaks TLS\nPass --tls-ca FILE, or --tls on.") : Status();
  }
  if (!found.speaks_tls) {
    return found.timed_out ? Status() : Denied("it does not speak TLS\nPass no --tls option.");
  }
  if (found.verdict == X509_V_ERR_HOSTNAME_MISMATCH ||
      found.verdict == X509_V_ERR_IP_ADDRESS_MISMATCH) {
    return Denied(
        fmt::format("its certificate is not for {}\nPass a name that it is for as --tls-name.",
                    server.tls_name()));
  }
  if (found.verdict != X509_V_OK) {
    return Denied(fmt::format("its certificate is not trusted: {}\nPass its authority as --tls-ca.",
                              X509_verify_cert_error_string(found.verdict)));
  }
  if (found.admitted || found.timed_out || !found.asked_for_certificate) return {};
  return Denied(access.certificate().empty()
                    ? "it wants a client certificate\nPass --tls-cert and --tls-key."
                    : "it does not trust the certificate in --tls-cert");
}

}  // namespace feedbench::trainer_client
