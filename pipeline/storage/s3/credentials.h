// Finding credentials where the AWS tools do, and keeping them fresh.

#pragma once

#include <memory>
#include <mutex>
#include <optional>

#include "common/clock.h"
#include "common/status.h"
#include "pipeline/storage/s3/sigv4.h"

namespace feedbench::pipeline {

// Any number of threads may share one.
class CredentialCache {
 public:
  // The environment is the whole process's, so every bucket shares this.
  static CredentialCache& OfProcess();

  // Null if there are none anywhere. Temporary ones are renewed before they expire.
  StatusOr<std::shared_ptr<const Credentials>> Get();

  // After an endpoint has refused these: whether there are now others to try.
  bool Replace(const std::shared_ptr<const Credentials>& refused);

 private:
  // Needs `mutex_`.
  void Renew();

  std::mutex mutex_;
  std::shared_ptr<const Credentials> current_;
  // Of the last search.
  Status status_;

  Instant renew_at_ = Instant::min();
  Instant replace_at_ = Instant::min();
};

}  // namespace feedbench::pipeline
