#include "trainer_client/learning/rank_group.h"

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <optional>
#include <vector>

#include <torch/csrc/distributed/c10d/PrefixStore.hpp>
#include <torch/csrc/distributed/c10d/ProcessGroupGloo.hpp>

#include "trainer_client/learning/c10d_store.h"
#include "trainer_client/learning/nccl.h"

namespace feedbench::trainer_client {
namespace {

void Reduce(c10d::ProcessGroupGloo& backend, const at::Tensor& values,
            c10d::ReduceOp::RedOpType operation) {
  std::vector tensors = {values};
  c10d::AllreduceOptions options;
  options.reduceOp = operation;
  backend.allreduce(tensors, options)->wait();
}

c10::intrusive_ptr<c10d::ProcessGroupGloo> OpenGloo(const StorePointer& store,
                                                    const GroupOptions& group) {
  using Gloo = c10d::ProcessGroupGloo;
  const auto options = Gloo::Options::create();
  const char* interface = std::getenv("GLOO_SOCKET_IFNAME");
  options->devices = {
      interface != nullptr && *interface != '\0'
          ? Gloo::createDeviceForInterface(std::string(interface, std::strcspn(interface, ",")))
          : Gloo::createDeviceForHostname(group.address)};
  options->threads = 1;
  return c10::make_intrusive<Gloo>(
      c10::make_intrusive<c10d::PrefixStore>(group.name + "/gloo", store), group.rank, group.ranks,
      options);
}

Nccl::UniqueId ShareNcclId(c10d::Store& store, const GroupOptions& group) {
  const std::string key = group.name + "/nccl";
  Nccl::UniqueId id{};
  if (group.rank == 0) {
    id = Nccl::NewId();
    store.set(key, std::vector<uint8_t>(id.bytes.begin(), id.bytes.end()));
  } else {
    std::copy_n(store.get(key).begin(), id.bytes.size(), id.bytes.begin());
  }
  return id;
}

struct Neighbour {
  int rank = 0;
  RankGroup::MaxValues heard{};
  c10::intrusive_ptr<c10d::Work> hearing;
};

// In the tree of ranks: its children, and then its parent.
std::vector<Neighbour> NeighboursOf(int rank, int ranks) {
  constexpr int kChildren = 8;
  std::vector<Neighbour> neighbours;
  for (int child = kChildren * rank + 1; child <= kChildren * (rank + 1) && child < ranks; ++child)
    neighbours.push_back({child});
  if (rank > 0) neighbours.push_back({(rank - 1) / kChildren});
  return neighbours;
}

class C10dRankGroup final : public RankGroup {
 public:
  C10dRankGroup(const JobStoreOptions& store, GroupOptions options)
      : store_(OpenC10dStore(store)), options_(std::move(options)) {}

  // Gloo's own reduction goes round a ring, in 2(N - 1) hops one after another. This goes up a wide
  // tree and down again: for 8 ranks, in 2.
  void ExpectMax() override {
    for (Neighbour& neighbour : neighbours_) {
      std::vector into = {ViewOf(neighbour.heard.data(), neighbour.heard.size())};
      neighbour.hearing = gloo_->recv(into, neighbour.rank, /*tag=*/0);
    }
  }

  MaxValues Max(MaxValues values) override {
    std::vector from = {ViewOf(values.data(), values.size())};
    const auto tell = [&](const Neighbour& neighbour) {
      return gloo_->send(from, neighbour.rank, /*tag=*/0);
    };
    for (Neighbour& neighbour : neighbours_) {
      if (neighbour.rank < options_.rank) tell(neighbour)->wait();
      neighbour.hearing->wait();
      std::ranges::transform(values, neighbour.heard, values.begin(), std::ranges::max);
    }
    for (const Neighbour& neighbour : neighbours_) {
      if (neighbour.rank > options_.rank) tell(neighbour)->wait();
    }
    return values;
  }

  void Sum(std::span<double> values) override {
    Reduce(*gloo_, ViewOf(values.data(), values.size()), c10d::ReduceOp::SUM);
  }

  void Or(std::span<uint8_t> bits) override {
    Reduce(*gloo_, ViewOf(bits.data(), bits.size()), c10d::ReduceOp::BOR);
  }

  void Average(const at::Tensor& values) override {
    if (!std::exchange(averaged_, true) && values.is_cuda() && options_.own_gpus && AllHaveNccl())
      nccl_.emplace(ShareNcclId(*store_, options_), options_.rank, options_.ranks);
    if (nccl_) {
      // A model computes on the default stream too.
      nccl_->Average(values.data_ptr<float>(), values.numel());
    } else {
      const at::Tensor host = values.cpu();
      Reduce(*gloo_, host, c10d::ReduceOp::SUM);
      values.copy_(host).div_(options_.ranks);
    }
    AwaitDevice(values.device());
  }

  bool AllArrived() override {
    if (!arrival_) arrival_ = gloo_->barrier();
    if (!arrival_->isCompleted()) return false;
    std::exchange(arrival_, {})->wait();
    return true;
  }

  std::string_view backend() const override { return nccl_ ? "nccl" : averaged_ ? "gloo" : ""; }

 private:
  bool AllHaveNccl() {
    uint8_t lacks = Nccl::Version() == 0 ? 1 : 0;
    Or({&lacks, 1});
    return lacks == 0;
  }

  const StorePointer store_;
  const GroupOptions options_;
  const c10::intrusive_ptr<c10d::ProcessGroupGloo> gloo_ = OpenGloo(store_, options_);
  std::vector<Neighbour> neighbours_ = NeighboursOf(options_.rank, options_.ranks);
  std::optional<Nccl> nccl_;
  bool averaged_ = false;
  c10::intrusive_ptr<c10d::Work> arrival_;
};

}  // namespace

std::unique_ptr<RankGroup> NewRankGroup(const JobStoreOptions& store, const GroupOptions& options) {
  return std::make_unique<C10dRankGroup>(store, options);
}

}  // namespace feedbench::trainer_client
