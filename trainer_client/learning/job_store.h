#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>

#include "common/clock.h"

namespace feedbench {

struct JobStoreOptions {
  // If set, so many ranks share the store in this file, and the rest does not apply.
  std::string file;
  int ranks = 1;

  std::string host;
  uint16_t port = 0;
  // One process does, on all of its host's addresses. The others try to reach it for so long.
  bool listens = false;
  Duration patience{};
};

// The keys and values that a job's ranks share: one of c10d's stores.
class JobStore {
 public:
  virtual ~JobStore() = default;

  virtual void Set(const std::string& key, const std::string& value) = 0;
  // Leaves a value that is already there.
  virtual void SetFirst(const std::string& key, const std::string& value) = 0;
  virtual std::optional<std::string> Find(const std::string& key) = 0;
  // To a count that starts at 0. Returns the sum.
  virtual int64_t Add(const std::string& key, int64_t amount) = 0;
};

std::unique_ptr<JobStore> NewJobStore(const JobStoreOptions& options);

}  // namespace feedbench
