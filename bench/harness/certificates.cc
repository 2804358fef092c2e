#include "bench/harness/certificates.h"

#include <array>
#include <utility>

#include <fmt/format.h>
#include <openssl/rand.h>
#include <openssl/x509v3.h>

#include "common/file.h"
#include "common/openssl.h"
#include "common/socket.h"
#include "common/text.h"

namespace feedbench::bench {
namespace {

// Other hosts' clocks may be behind.
constexpr long kBackdatedSeconds = 3600;

using Extensions = std::vector<std::pair<int, std::string>>;

struct Party {
  Key key{EVP_EC_gen("P-256")};
  Certificate certificate{X509_new()};
};

Status Refused() { return Error(StatusCode::kInternal, "OpenSSL could not make a certificate"); }

// `issuer` may be `subject` itself.
Status Issue(const Party& subject, const Party& issuer, std::string_view name, int days,
             Extensions extensions) {
  X509* const certificate = subject.certificate.get();
  uint64_t serial = 0;
  bool ok =
      subject.key && certificate != nullptr &&
      RAND_bytes(reinterpret_cast<uint8_t*>(&serial), sizeof serial) == 1 &&
      X509_set_version(certificate, X509_VERSION_3) == 1 &&
      ASN1_INTEGER_set_uint64(X509_get_serialNumber(certificate), serial | 1) == 1 &&
      X509_gmtime_adj(X509_getm_notBefore(certificate), -kBackdatedSeconds) != nullptr &&
      X509_time_adj_ex(X509_getm_notAfter(certificate), days, 0, nullptr) != nullptr &&
      X509_NAME_add_entry_by_NID(X509_get_subject_name(certificate), NID_commonName, MBSTRING_ASC,
                                 AsBytes(name).data(), static_cast<int>(name.size()), -1, 0) == 1 &&
      X509_set_issuer_name(certificate, X509_get_subject_name(issuer.certificate.get())) == 1 &&
      X509_set_pubkey(certificate, subject.key.get()) == 1;
  X509V3_CTX context{};
  X509V3_set_ctx(&context, issuer.certificate.get(), certificate, nullptr, nullptr, 0);
  extensions.insert(extensions.end(), {{NID_subject_key_identifier, "hash"},
                                       {NID_authority_key_identifier, "keyid"}});
  for (const auto& [id, value] : extensions) {
    const Owned<X509_EXTENSION, X509_EXTENSION_free> extension(
        ok ? X509V3_EXT_conf_nid(nullptr, &context, id, value.c_str()) : nullptr);
    ok = extension && X509_add_ext(certificate, extension.get(), -1) == 1;
  }
  return ok && X509_sign(certificate, issuer.key.get(), EVP_sha256()) > 0 ? Status() : Refused();
}

template <typename Write>
std::string Pem(const Write& write) {
  const Bio out(BIO_new(BIO_s_mem()));
  write(out.get());
  char* text = nullptr;
  const size_t size = BIO_get_mem_data(out.get(), &text);
  return {text, size};
}

Identity IdentityOf(const Party& party) {
  return {Pem([&](BIO* out) { PEM_write_bio_X509(out, party.certificate.get()); }),
          Pem([&](BIO* out) {
            PEM_write_bio_PrivateKey(out, party.key.get(), nullptr, nullptr, 0, nullptr, nullptr);
          })};
}

StatusOr<std::string> AlternativeNames(const std::vector<std::string>& hosts) {
  std::string names = "DNS:localhost,IP:127.0.0.1,IP:::1";
  for (const std::string& host : hosts) {
    const std::string name = Lowercase(host.starts_with("*.") ? host.substr(2) : host);
    const bool numeric = IsNumericHost(host);
    if (!numeric && (name.empty() || name.find_first_not_of(
                                         "abcdefghijklmnopqrstuvwxyz0123456789-_.") != name.npos)) {
      return UsageError("--hosts: '{}' is neither a host's name nor an IP address", host);
    }
    names += fmt::format(",{}:{}", numeric ? "IP" : "DNS", host);
  }
  return names;
}

}  // namespace

StatusOr<TestCredentials> MakeCredentials(const std::vector<std::string>& hosts, int days) {
  ASSIGN_OR_RETURN(const std::string names, AlternativeNames(hosts));
  const auto leaf = [](const char* use) {
    return Extensions{{NID_basic_constraints, "critical,CA:FALSE"},
                      {NID_key_usage, "critical,digitalSignature"},
                      {NID_ext_key_usage, use}};
  };
  Extensions serving = leaf("serverAuth");
  serving.emplace_back(NID_subject_alt_name, names);
  const Party authority;
  const Party server;
  const Party client;
  RETURN_IF_ERROR(Issue(authority, authority, "feedbench test authority", days,
                        {{NID_basic_constraints, "critical,CA:TRUE,pathlen:0"},
                         {NID_key_usage, "critical,keyCertSign"}}));
  RETURN_IF_ERROR(Issue(server, authority, "feedbench server", days, serving));
  RETURN_IF_ERROR(Issue(client, authority, "feedbench client", days, leaf("clientAuth")));
  std::array<uint8_t, 32> token{};
  if (RAND_bytes(token.data(), token.size()) != 1) return Refused();
  return TestCredentials{IdentityOf(authority).certificate, IdentityOf(server), IdentityOf(client),
                         fmt::format("{:02x}\n", fmt::join(token, ""))};
}

StatusOr<MemoryFile> NewServerIdentity(Access& access) {
  // Longer than any run.
  constexpr int kCertificateDays = 3650;
  ASSIGN_OR_RETURN(const TestCredentials made, MakeCredentials({}, kCertificateDays));
  access.set_authorities(made.authority);
  ASSIGN_OR_RETURN(MemoryFile file, MemoryFile::Create("the server's certificate"));
  RETURN_IF_ERROR(file.Append(AsBytes(made.server.certificate + made.server.key)));
  return file;
}

Status WriteCredentials(const TestCredentials& credentials, const std::filesystem::path& folder) {
  RETURN_IF_ERROR(CreateEmptyFolder(folder));
  // None takes its name until all are written.
  std::vector<AtomicFile> files;
  for (const auto& [name, text] :
       {std::pair<std::string_view, std::string>("ca.pem", credentials.authority),
        {"server.pem", credentials.server.certificate},
        {"server.key", credentials.server.key},
        {"client.pem", credentials.client.certificate},
        {"client.key", credentials.client.key},
        {"token", credentials.token}}) {
    ASSIGN_OR_RETURN(AtomicFile file,
                     AtomicFile::Create(folder / name, name.ends_with(".pem") ? 0666 : 0600));
    RETURN_IF_ERROR(file.Append(AsBytes(text)));
    files.push_back(std::move(file));
  }
  for (AtomicFile& file : files) RETURN_IF_ERROR(file.Commit());
  return {};
}

}  // namespace feedbench::bench
