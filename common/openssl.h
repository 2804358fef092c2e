// Owners for OpenSSL's handles, and PEM.

#pragma once

#include <memory>
#include <string_view>
#include <vector>

#include <openssl/pem.h>
#include <openssl/x509.h>

namespace feedbench {

template <typename Handle, auto kFree>
struct Freeing {
  void operator()(Handle* handle) const { kFree(handle); }
};

template <typename Handle, auto kFree>
using Owned = std::unique_ptr<Handle, Freeing<Handle, kFree>>;

using Bio = Owned<BIO, BIO_free>;
using Key = Owned<EVP_PKEY, EVP_PKEY_free>;
using Certificate = Owned<X509, X509_free>;

inline std::vector<Certificate> ParseCertificates(std::string_view pem) {
  const Bio in(BIO_new_mem_buf(pem.data(), static_cast<int>(pem.size())));
  std::vector<Certificate> certificates;
  while (X509* next = PEM_read_bio_X509(in.get(), nullptr, nullptr, nullptr)) {
    certificates.emplace_back(next);
  }
  return certificates;
}

// Null if it is none, or needs a passphrase.
inline Key ParseKey(std::string_view pem) {
  const Bio in(BIO_new_mem_buf(pem.data(), static_cast<int>(pem.size())));
  pem_password_cb* const never_ask = [](char*, int, int, void*) { return -1; };
  return Key(PEM_read_bio_PrivateKey(in.get(), nullptr, never_ask, nullptr));
}

}  // namespace feedbench
