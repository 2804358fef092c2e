#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>

#include "common/clock.h"

namespace feedbench {

// The keys and values that a job's ranks share: one of c10d's stores.
class JobStore {
 public:
  static JobStore InFile(const std::string& path, int ranks);
  // One process `listens`, on all of its host's addresses. The others try to reach it for so long.
  static JobStore OverTcp(const std::string& host, uint16_t port, bool listens, Duration patience);

  void Set(const std::string& key, const std::string& value);
  // Leaves a value that is already there.
  void SetFirst(const std::string& key, const std::string& value);
  std::optional<std::string> Find(const std::string& key);
  // To a count that starts at 0. Returns the sum.
  int64_t Add(const std::string& key, int64_t amount);

 private:
  friend class RankGroup;
  struct Handle;

  explicit JobStore(std::shared_ptr<Handle> handle) : handle_(std::move(handle)) {}

  std::shared_ptr<Handle> handle_;
};

}  // namespace feedbench
