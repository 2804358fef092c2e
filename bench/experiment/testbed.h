#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "bench/experiment/child.h"
#include "bench/experiment/link_emulator.h"
#include "bench/experiment/trials.h"
#include "common/progress.h"
#include "pipeline/dataset/dataset.h"
#include "protos/scenario.pb.h"

namespace feedbench {

// What a scenario runs against: its data, its server and the emulated link to it. It starts what
// the scenario does not name, and ends that when it is destroyed.
class Testbed {
 public:
  // Both fill in the settings whose defaults depend on the data or the hosts.
  static StatusOr<std::unique_ptr<Testbed>> ForData(Scenario& scenario, const Progress& progress);
  // A server for blank batches.
  static StatusOr<std::unique_ptr<Testbed>> ForTransport(Scenario& scenario);

  const Site& site() const { return site_; }
  // Null if only the server sees the data.
  const Dataset* dataset() const { return dataset_ ? &*dataset_ : nullptr; }

  // Adds to a trial's failure what is known here of its cause.
  Status Explain(const Status& failure);

 private:
  Status OpenData(const Scenario& scenario, const Progress& progress);
  // One that offers the scenario's dataset.
  Status PrepareServer(Scenario& scenario);
  // Starts a server with these arguments, unless the scenario names one.
  Status Reach(Scenario& scenario, std::vector<std::string> arguments);
  StatusOr<Address> StartServer(std::vector<std::string> arguments);
  // The address that leads to `target` over the scenario's link.
  StatusOr<std::string> PathTo(const Address& target, const Scenario& scenario);

  Site site_;
  std::optional<Dataset> dataset_;
  // Its index, in a memory file that children inherit.
  Descriptor index_file_;
  Address server_address_;
  std::unique_ptr<Child> server_;
  std::vector<std::unique_ptr<LinkEmulator>> links_;
};

}  // namespace feedbench
