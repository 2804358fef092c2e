#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>

#include "trainer_client/learning/job_store.h"

namespace at {
class Tensor;
}

namespace feedbench::trainer_client {

struct GroupOptions {
  // Sets it apart from the store's other groups.
  std::string name;
  int rank = 0;
  int ranks = 1;
  // This host's, as the others reach it. GLOO_SOCKET_IFNAME overrides it.
  std::string address;
  // No two ranks share one, so NCCL can be used.
  bool own_gpus = false;
};

// One trainer from each rank, joined by c10d. All make the same calls in the same order, each from
// one thread at a time. A call throws once a rank's process has ended, or after half an hour.
class RankGroup {
 public:
  virtual ~RankGroup() = default;

  // Max is the barrier after a step. Call this before each, and early, to take Gloo's handshakes
  // off its path.
  using MaxValues = std::array<int64_t, 3>;
  virtual void ExpectMax() = 0;

  // Each of these returns once every rank has called it, with the same values in all of them.
  virtual MaxValues Max(MaxValues values) = 0;
  virtual void Sum(std::span<double> values) = 0;
  virtual void Or(std::span<uint8_t> bits) = 0;
  // Of contiguous floats. By NCCL if it is on a GPU and that can be used, and otherwise by Gloo,
  // through the host.
  virtual void Average(const at::Tensor& values) = 0;

  // A barrier that does not wait: call it until it says that every rank has.
  virtual bool AllArrived() = 0;

  // What Average has used: "gloo" or "nccl". Empty if it has not been called.
  virtual std::string_view backend() const = 0;
};

std::unique_ptr<RankGroup> NewRankGroup(const JobStoreOptions& store, const GroupOptions& options);

}  // namespace feedbench::trainer_client
