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

namespace feedbench {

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
  RankGroup(const JobStore& store, const GroupOptions& options);
  ~RankGroup();

  // Max is the barrier after a step. Call this before each, and early, to take Gloo's handshakes
  // off its path.
  using Ballot = std::array<int64_t, 3>;
  void ExpectMax();

  // Each of these returns once every rank has called it, with the same values in all of them.
  Ballot Max(Ballot values);
  void Sum(std::span<double> values);
  void Or(std::span<uint8_t> bits);
  // By NCCL if it is on a GPU and that can be used, and otherwise by Gloo, through the host.
  void Average(const at::Tensor& values);

  // A barrier that does not wait: call it until it says that every rank has.
  bool AllArrived();

  // What Average has used: "gloo" or "nccl". Empty if it has not been called.
  std::string_view backend() const;

 private:
  struct Backends;

  std::unique_ptr<Backends> backends_;
};

}  // namespace feedbench
