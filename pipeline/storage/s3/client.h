// How to ask a bucket for something, and what its answers mean.

#pragma once

#include <atomic>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "common/clock.h"
#include "common/status.h"
#include "pipeline/storage/http.h"
#include "pipeline/storage/s3/sigv4.h"
#include "pipeline/storage/store.h"

namespace feedbench::pipeline {

// One request's tries.
struct Attempts {
  // How the last was sent.
  Endpoint endpoint;
  std::string region;
  std::shared_ptr<const Credentials> credentials;
  bool endpoint_known_alive = false;

  // Since it last made progress.
  int failures = 0;
  Instant failing_since;
  int corrections = 0;
};

// Any number of threads may share one.
class S3Client {
 public:
  // One thread's copy of what all share, so that a request takes no lock. Sign keeps it fresh.
  struct SigningCache {
    Instant taken = Instant::min();
    std::string region;
    std::shared_ptr<const Credentials> credentials;
    std::vector<std::string> alive;
    std::optional<Signer> signer;
  };

  // What `options` leaves open is set as for the AWS tools.
  static StatusOr<std::shared_ptr<S3Client>> Open(std::string bucket, const StoreOptions& options);

  // Empty for Amazon's own service.
  std::string custom_host() const { return endpoints_.empty() ? "" : endpoints_.front().host; }

  // The HOST:PORT of each endpoint, for the region as it is known now.
  std::vector<std::string> Authorities();

  // The request's key is from the bucket's root, and its endpoint is chosen here.
  StatusOr<HttpRequest> Sign(AwsRequest request, Attempts& attempts, SigningCache& memo);

  // How long to wait before another attempt, or nothing if `reply` is final. Learns the bucket's
  // region from it, and renews credentials that it refuses.
  std::optional<Duration> RetryDelay(const HttpReply& reply, Attempts& attempts);

  // OK for a 2xx reply; otherwise a failure that names the setting at fault.
  static Status Explain(const HttpReply& reply, const Attempts& attempts);

  // Sends until the reply is final, and returns its body.
  StatusOr<std::string> Send(const AwsRequest& request, HttpClient& http);

 private:
  Status Refresh(SigningCache& memo);
  // With the bucket in its host or its path.
  Endpoint EndpointFor(size_t turn, const std::string& region) const;

  std::string bucket_;
  std::vector<Endpoint> endpoints_;
  bool bucket_in_host_ = false;
  bool anonymous_ = false;
  std::string ca_bundle_;
  std::map<std::string, std::string> detours_;

  std::atomic<size_t> turn_ = 0;
  std::mutex mutex_;
  std::string region_;
  // The hosts that have ever answered.
  std::vector<std::string> alive_;
};

}  // namespace feedbench::pipeline
