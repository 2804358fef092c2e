// An S3 endpoint inside this process, so that the real reader can be tested without a service.

#pragma once

#include <filesystem>
#include <memory>
#include <mutex>
#include <string>
#include <thread>
#include <unordered_map>
#include <vector>

#include "bench/commands/validate/s3_replies.h"
#include "common/socket.h"

namespace feedbench::bench::validate {

// It listens on loopback and asks for no credential, so give it only generated data. One thread
// serves all connections.
class LoopbackStore {
 public:
  // The seed decides the reply times.
  static StatusOr<std::unique_ptr<LoopbackStore>> Start(uint64_t seed);

  // Offers a folder under `name`, and returns the settings, each KEY=VALUE, that read it from
  // `bucket`.
  StatusOr<std::vector<std::string>> Serve(std::string_view bucket, const std::string& name,
                                           const std::filesystem::path& folder);

 private:
  struct Client {
    Socket socket;
    std::string received;
    // There is a reply, which may not be due yet.
    bool answering = false;
    bool awaits_room = false;
    // What is still to be sent of it.
    S3Reply reply;
    Descriptor file{-1};
  };

  LoopbackStore(uint64_t seed, Socket listener);

  void Run(const std::stop_token& stop);
  void Watch(int operation, int fd, uint32_t events, uint64_t id) const;
  void AcceptAll();
  void Handle(uint64_t id, uint32_t events);
  // These return false if the connection is to be closed.
  bool Receive(uint64_t id, Client& client);
  bool BeginReply(uint64_t id, Client& client);
  bool Send(uint64_t id, Client& client);

  const Socket listener_;
  const Descriptor epoll_;
  const Descriptor stop_event_;

  std::mutex mutex_;
  S3Replies replies_;

  // These belong to the thread.
  std::unordered_map<uint64_t, Client> clients_;
  std::multimap<Instant, uint64_t> delayed_;
  uint64_t next_id_;

  std::jthread thread_;
};

}  // namespace feedbench::bench::validate
