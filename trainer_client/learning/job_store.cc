#include <cstring>
#include <vector>

#include <c10/util/Logging.h>
#include <torch/csrc/distributed/c10d/FileStore.hpp>
#include <torch/csrc/distributed/c10d/TCPStore.hpp>

#include "trainer_client/learning/c10d_store.h"

namespace feedbench {
namespace {

constexpr size_t kPieceBytes = 7 << 20;

std::vector<uint8_t> Stored(const std::string& value) { return {value.begin(), value.end()}; }

// PyTorch 2 serves with libuv unless it is told not to, even in Debian's build, which has none.
template <typename Options>
StorePointer OpenTcpStore(const std::string& host, Options options) {
  if constexpr (requires { options.useLibUV; }) {
    try {
      return c10::make_intrusive<c10d::TCPStore>(host, options);
    } catch (const std::exception& error) {
      if (std::strstr(error.what(), "without libuv") == nullptr) throw;
      options.useLibUV = false;
    }
  }
  return c10::make_intrusive<c10d::TCPStore>(host, options);
}

class C10dJobStore final : public JobStore {
 public:
  explicit C10dJobStore(const JobStoreOptions& options) : store_(OpenC10dStore(options)) {}

  void Set(const std::string& key, const std::string& value) override {
    // PyTorch 2 refuses a value of over 8 MiB, so the rest goes under a longer key, and first.
    if (value.size() >= kPieceBytes) Set(key + "+", value.substr(kPieceBytes));
    store_->set(key, Stored(value.substr(0, kPieceBytes)));
  }

  void SetFirst(const std::string& key, const std::string& value) override {
    store_->compareSet(key, std::vector<uint8_t>(), Stored(value));
  }

  std::optional<std::string> Find(const std::string& key) override {
    if (!store_->check({key})) return std::nullopt;
    const std::vector<uint8_t> value = store_->get(key);
    return std::string(value.begin(), value.end()) +
           (value.size() == kPieceBytes ? Find(key + "+").value_or("") : "");
  }

  int64_t Add(const std::string& key, int64_t amount) override { return store_->add(key, amount); }

 private:
  const StorePointer store_;
};

}  // namespace

StorePointer OpenC10dStore(const JobStoreOptions& options) {
  if (!options.file.empty())
    return c10::make_intrusive<c10d::FileStore>(options.file, options.ranks);
  // Only this makes c10d heed TORCH_CPP_LOG_LEVEL, and not log each closed connection with a stack
  // trace.
  c10::initLogging();
  c10d::TCPStoreOptions tcp;
  tcp.port = options.port;
  tcp.isServer = options.listens;
  tcp.waitWorkers = false;
  tcp.timeout = std::chrono::ceil<std::chrono::milliseconds>(options.patience);
  return OpenTcpStore(options.host, tcp);
}

std::unique_ptr<JobStore> NewJobStore(const JobStoreOptions& options) {
  return std::make_unique<C10dJobStore>(options);
}

}  // namespace feedbench
