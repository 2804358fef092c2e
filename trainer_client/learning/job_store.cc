#include <vector>

#include <c10/util/Logging.h>
#include <torch/csrc/distributed/c10d/FileStore.hpp>
#include <torch/csrc/distributed/c10d/TCPStore.hpp>

#include "trainer_client/learning/job_store_handle.h"

namespace feedbench {
namespace {

constexpr size_t kPieceBytes = 7 << 20;

std::vector<uint8_t> Stored(const std::string& value) { return {value.begin(), value.end()}; }

}  // namespace

JobStore JobStore::InFile(const std::string& path, int ranks) {
  return JobStore(
      std::make_shared<Handle>(Handle{c10::make_intrusive<c10d::FileStore>(path, ranks)}));
}

JobStore JobStore::OverTcp(const std::string& host, uint16_t port, bool listens,
                           Duration patience) {
  // Only this makes c10d heed TORCH_CPP_LOG_LEVEL, and not log each closed connection with a stack
  // trace.
  c10::initLogging();
  c10d::TCPStoreOptions options;
  options.port = port;
  options.isServer = listens;
  options.waitWorkers = false;
  options.timeout = std::chrono::ceil<std::chrono::milliseconds>(patience);
  return JobStore(
      std::make_shared<Handle>(Handle{c10::make_intrusive<c10d::TCPStore>(host, options)}));
}

void JobStore::Set(const std::string& key, const std::string& value) {
  // PyTorch 2 refuses a value of over 8 MiB, so the rest goes under a longer key, and first.
  if (value.size() >= kPieceBytes) Set(key + "+", value.substr(kPieceBytes));
  handle_->store->set(key, Stored(value.substr(0, kPieceBytes)));
}

void JobStore::SetFirst(const std::string& key, const std::string& value) {
  handle_->store->compareSet(key, std::vector<uint8_t>(), Stored(value));
}

std::optional<std::string> JobStore::Find(const std::string& key) {
  if (!handle_->store->check({key})) return std::nullopt;
  const std::vector<uint8_t> value = handle_->store->get(key);
  return std::string(value.begin(), value.end()) +
         (value.size() == kPieceBytes ? Find(key + "+").value_or("") : "");
}

int64_t JobStore::Add(const std::string& key, int64_t amount) {
  return handle_->store->add(key, amount);
}

}  // namespace feedbench
