#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>

#include "common/clock.h"

namespace feedbench::trainer_client {

// The keys and values that a launched job's ranks share. Any number of threads may share one. A
// call throws once the store is gone, since c10d expects that of the stores that it calls.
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

struct JobStoreOptions {
  // If set, so many ranks share the store in this file, and the rest does not apply.
  std::string file;
  int ranks = 1;

  std::shared_ptr<JobStore> store;
  // How long to wait for a key that another rank is to set.
  Duration patience{};
};

}  // namespace feedbench::trainer_client
