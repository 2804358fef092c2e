#pragma once

#include <netinet/in.h>

#include "common/settings.h"
#include "common/socket.h"
#include "loader_server/server.h"
#include "tests/fixtures.h"
#include "trainer_client/source/trial_source.h"

namespace feedbench::loader_server {

// Real servers of 23 small images, in this process.
class ServerTest : public testing::Test {
 protected:
  ServerTest() {
    ApplyPresets(options);
    options.set_workers(3);
    options.set_log_level("off");
    options.add_data("photos=" + folder.path().native());
  }

  // One that the kernel gives to nobody else, even while its server is down.
  std::string ReserveAddress() {
    const Socket& holder = held_ports.emplace_back(Descriptor(socket(AF_INET, SOCK_STREAM, 0)));
    const int on = 1;
    EXPECT_EQ(setsockopt(holder.fd(), SOL_SOCKET, SO_REUSEADDR, &on, sizeof on), 0);
    const sockaddr_in any_port{.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    EXPECT_EQ(bind(holder.fd(), reinterpret_cast<const sockaddr*>(&any_port), sizeof any_port), 0);
    return Address{"127.0.0.1", holder.LocalPort()}.ToString();
  }

  // One more, which trials' routes lead to from now on.
  void Start() {
    options.set_listen(ReserveAddress());
    Target& target = *route.add_servers();
    target.set_address(
        servers.emplace_back(Must(LoaderServer::Start(options)))->address().ToString());
    target.set_name(target.address());
  }

  // The trial is remote if its text has a route.
  StatusOr<std::unique_ptr<trainer_client::TrialSource>> Connect(const std::string& text) {
    auto trial = FromText<Trial>(text + " trainer_workers: 2");
    *trial.mutable_dataset() = dataset.summary;
    if (trial.has_route()) trial.mutable_route()->MergeFrom(route);
    return trainer_client::TrialSource::Create(trial, &dataset, buffers);
  }

  // `meanwhile` gets the count of batches so far, after each.
  StatusOr<std::vector<std::string>> Load(const std::string& text, uint32_t prefetch = 2,
                                          const std::function<void(size_t)>& meanwhile = nullptr) {
    ASSIGN_OR_RETURN(const std::unique_ptr<trainer_client::TrialSource> source, Connect(text));
    source->Grant(prefetch);
    std::vector<pipeline::Batch> batches;
    for (;; source->Grant(1)) {
      ASSIGN_OR_RETURN(std::optional<pipeline::Batch> batch, source->Next());
      records = source->servers();
      if (!batch) return Contents(batches);
      batches.push_back(*std::move(batch));
      if (meanwhile) meanwhile(batches.size());
    }
  }

  TempFolder folder{SmallJpegs(23)};
  pipeline::Dataset dataset = Must(InMemory(SmallJpegs(23)));
  BufferPool buffers;
  ServeOptions options;
  Route route;
  std::vector<Socket> held_ports;
  std::vector<std::unique_ptr<LoaderServer>> servers;
  // Of the last Load.
  std::vector<trainer_client::ServerRecord> records;
};

}  // namespace feedbench::loader_server
