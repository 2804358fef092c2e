#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "bench/harness/job/job_link.h"
#include "bench/harness/trials.h"
#include "common/binding.h"
#include "common/file.h"
#include "protos/result.pb.h"
#include "protos/trial.pb.h"

namespace feedbench::bench {

// The ranks that measure a scenario together. This process has them all, or under a launcher it has
// one, and every rank's process makes the same calls in the same order.
class Job {
 public:
  // Places the ranks, sets the scenario's count of them, and binds this process, and so the servers
  // that it starts, to the CPUs that its ranks load on, while it lives.
  static StatusOr<std::unique_ptr<Job>> Join(const std::string& command, Scenario& scenario,
                                             bool heed_launcher);

  bool launched() const { return link_ != nullptr; }
  // This process has rank 0.
  bool reports() const { return own().front().rank() == 0; }
  const std::vector<Placement>& placement() const { return placement_; }
  // This process's part of that.
  std::span<const Placement> own() const;
  const Rendezvous& rendezvous() const { return rank_group_.rendezvous(); }

  // The cores that the ranks on rank 0's host have for loading.
  uint32_t FirstHostWorkers() const;
  // The share of the ranks that are there, and their GPUs' bus ids, each once.
  double FirstHostShare() const;
  std::vector<std::string> FirstHostGpus() const;
  // Some host has a GPU that admits only one process at a time.
  bool HasExclusiveGpus() const;
  // This process's ranks, over all those on its host.
  double ShareOfHost() const;
  // Adds that host, with the CPUs of all the ranks there, and the placement if there is anything to
  // it.
  void Describe(Result& result) const;

  // Each host's first rank calls `open` before the others, which then find its index in the cache.
  Status OpenInTurn(const std::function<Status()>& open);

  // Fails unless all ranks found the same data. Returns all of their servers, once each.
  StatusOr<std::vector<ServerDescription>> Compare(const Site& site);

  // For each of this process's ranks. The trainers with one `group` name work together.
  std::vector<Trial> Deal(const Trial& trial, const std::string& group) const;

  // From each of this process's ranks. Rank 0's process gets every rank's, and another its own.
  template <typename Part>
  StatusOr<std::vector<Part>> Gather(std::vector<Part> own) {
    return launched() ? Exchange(own.front(), /*give_only=*/!reports()) : own;
  }

  // A barrier.
  Status Meet() { return launched() ? link_->Share("", true).status() : Status(); }

  // Fails once another process's rank has.
  Status Check() { return launched() ? link_->Check() : Status(); }

  // Tells the other ranks of a failure. Returns the job's first one, which names its rank.
  Status Settle(const Status& status);

 private:
  Status PlaceAllRanks(const std::string& command, const Scenario& scenario);

  Host FirstHost() const;

  template <typename Part>
  StatusOr<std::vector<Part>> Exchange(const Part& own, bool give_only) {
    ASSIGN_OR_RETURN(const std::vector<std::string> parts,
                     link_->Share(own.SerializeAsString(), give_only));
    if (give_only) return std::vector{own};
    std::vector<Part> all;
    for (const std::string& part : parts) {
      if (!all.emplace_back().ParseFromString(part)) {
        return Error(StatusCode::kDataLoss, "rank {} sent something that this build cannot read",
                     all.size() - 1);
      }
    }
    return all;
  }

  std::string launcher_;
  // Without its group. Under a launcher it has this process's rank.
  RankGroupSpec rank_group_;
  std::optional<MemoryFile> store_file_;
  std::unique_ptr<JobLink> link_;
  std::vector<RankInfo> infos_;
  std::vector<Placement> placement_;
  std::optional<Binding> binding_;
};

}  // namespace feedbench::bench
