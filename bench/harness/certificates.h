// A certificate authority for tests and benchmarks.

#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "common/file.h"
#include "common/secrets.h"
#include "common/status.h"
#include "protos/trial.pb.h"

namespace feedbench::bench {

// The authority's own key is not kept, so that it can vouch for nothing else.
struct TestCredentials {
  std::string authority;
  Identity server;
  Identity client;
  std::string token;
};

// The server's certificate is for `hosts`, which are names or IP addresses, and for loopback.
StatusOr<TestCredentials> MakeCredentials(const std::vector<std::string>& hosts, int days);

// A certificate and key for a server on loopback, in one file. `access` comes to trust it.
StatusOr<MemoryFile> NewServerIdentity(Access& access);

// Into a new or empty folder. Only their owner may read the secrets.
Status WriteCredentials(const TestCredentials& credentials, const std::filesystem::path& folder);

}  // namespace feedbench::bench
