#include "trainer_client/learning/c10d_store.h"

#include <algorithm>
#include <stdexcept>
#include <thread>
#include <vector>

#include <c10/util/Logging.h>
#include <torch/csrc/distributed/c10d/FileStore.hpp>

namespace feedbench::trainer_client {
namespace {

// Only later releases of PyTorch have `clone`, so it cannot be marked as an override.
class ClonableStore : public c10d::Store {
 public:
  using c10d::Store::Store;

  // NOLINTNEXTLINE(modernize-use-override)
  virtual StorePointer clone() { return StorePointer::unsafe_reclaim_from_nonowning(this); }
};

// A JobStore, as Gloo and NCCL use one to exchange their addresses.
class StoreAdapter final : public ClonableStore {
 public:
  explicit StoreAdapter(const JobStoreOptions& options)
      : ClonableStore(std::chrono::ceil<std::chrono::milliseconds>(options.patience)),
        store_(options.store) {}

  void set(const std::string& key, const std::vector<uint8_t>& value) override {
    store_->Set(key, {value.begin(), value.end()});
  }

  std::vector<uint8_t> get(const std::string& key) override {
    const std::string value = Await(key, Now() + timeout_);
    return {value.begin(), value.end()};
  }

  int64_t add(const std::string& key, int64_t amount) override { return store_->Add(key, amount); }

  bool check(const std::vector<std::string>& keys) override {
    return std::ranges::all_of(keys, [this](const auto& key) { return !!store_->Find(key); });
  }

  void wait(const std::vector<std::string>& keys) override { wait(keys, timeout_); }

  void wait(const std::vector<std::string>& keys,
            const std::chrono::milliseconds& timeout) override {
    const Instant deadline = timeout == kNoTimeout ? Instant::max() : Now() + timeout;
    for (const std::string& key : keys) Await(key, deadline);
  }

  // Each group has keys of its own, which may stay until the job ends.
  bool deleteKey(const std::string& /*key*/) override { return false; }
  int64_t getNumKeys() override { throw std::logic_error("the job's store counts no keys"); }

 private:
  std::string Await(const std::string& key, Instant deadline) {
    constexpr std::chrono::milliseconds kLongestPause(50);
    for (std::chrono::milliseconds pause(1);; pause = std::min(2 * pause, kLongestPause)) {
      if (std::optional<std::string> value = store_->Find(key)) return *std::move(value);
      if (Now() > deadline) throw std::runtime_error("no rank has set " + key + " in time");
      std::this_thread::sleep_for(pause);
    }
  }

  const std::shared_ptr<JobStore> store_;
};

}  // namespace

StorePointer OpenC10dStore(const JobStoreOptions& options) {
  if (!options.file.empty())
    return c10::make_intrusive<c10d::FileStore>(options.file, options.ranks);
  // Only this makes c10d heed TORCH_CPP_LOG_LEVEL.
  c10::initLogging();
  return c10::make_intrusive<StoreAdapter>(options);
}

}  // namespace feedbench::trainer_client
