#include "trainer_client/learning/rank_group.h"

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <functional>
#include <vector>

#include <torch/csrc/distributed/c10d/PrefixStore.hpp>
#include <torch/csrc/distributed/c10d/ProcessGroupGloo.hpp>

#include "trainer_client/learning/job_store_handle.h"
#ifdef USE_C10D_NCCL
#include FEEDBENCH_NCCL_HEADER
#endif

namespace feedbench {
namespace {

using StorePointer = c10::intrusive_ptr<c10d::Store>;
using Summer = std::function<void(const at::Tensor&)>;

template <typename Backend>
void Reduce(Backend& backend, const at::Tensor& values, c10d::ReduceOp::RedOpType operation) {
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

// Empty in a build without NCCL.
Summer OpenNccl([[maybe_unused]] const StorePointer& store,
                [[maybe_unused]] const GroupOptions& group, [[maybe_unused]] c10::Device gpu) {
#ifdef USE_C10D_NCCL
  const auto nccl = c10::make_intrusive<FEEDBENCH_NCCL_CLASS>(
      c10::make_intrusive<c10d::PrefixStore>(group.name + "/nccl", store), group.rank, group.ranks);
  nccl->setBoundDeviceId(gpu);
  return [nccl](const at::Tensor& values) { Reduce(*nccl, values, c10d::ReduceOp::SUM); };
#else
  return nullptr;
#endif
}

struct Neighbour {
  int rank = 0;
  RankGroup::Ballot heard{};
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

}  // namespace

struct RankGroup::Backends {
  const StorePointer store;
  const GroupOptions options;
  const c10::intrusive_ptr<c10d::ProcessGroupGloo> gloo = OpenGloo(store, options);
  std::vector<Neighbour> neighbours = NeighboursOf(options.rank, options.ranks);
  Summer nccl;
  bool averaged = false;
  c10::intrusive_ptr<c10d::Work> arrival;
};

RankGroup::RankGroup(const JobStore& store, const GroupOptions& options)
    : backends_(new Backends{store.handle_->store, options}) {}

RankGroup::~RankGroup() = default;

// Gloo's own reduction goes round a ring, in 2(N - 1) hops one after another. This goes up a wide
// tree and down again: for 8 ranks, in 2.
void RankGroup::ExpectMax() {
  for (Neighbour& neighbour : backends_->neighbours) {
    std::vector into = {ViewOf(neighbour.heard.data(), neighbour.heard.size())};
    neighbour.hearing = backends_->gloo->recv(into, neighbour.rank, /*tag=*/0);
  }
}

RankGroup::Ballot RankGroup::Max(Ballot values) {
  std::vector from = {ViewOf(values.data(), values.size())};
  const auto tell = [&](const Neighbour& neighbour) {
    return backends_->gloo->send(from, neighbour.rank, /*tag=*/0);
  };
  for (Neighbour& neighbour : backends_->neighbours) {
    if (neighbour.rank < backends_->options.rank) tell(neighbour)->wait();
    neighbour.hearing->wait();
    std::ranges::transform(values, neighbour.heard, values.begin(), std::ranges::max);
  }
  for (const Neighbour& neighbour : backends_->neighbours) {
    if (neighbour.rank > backends_->options.rank) tell(neighbour)->wait();
  }
  return values;
}

void RankGroup::Sum(std::span<double> values) {
  Reduce(*backends_->gloo, ViewOf(values.data(), values.size()), c10d::ReduceOp::SUM);
}

void RankGroup::Or(std::span<uint8_t> bits) {
  Reduce(*backends_->gloo, ViewOf(bits.data(), bits.size()), c10d::ReduceOp::BOR);
}

void RankGroup::Average(const at::Tensor& values) {
  Backends& self = *backends_;
  if (!std::exchange(self.averaged, true) && values.is_cuda() && self.options.own_gpus)
    self.nccl = OpenNccl(self.store, self.options, values.device());
  if (self.nccl) {
    self.nccl(values);
  } else {
    const at::Tensor host = values.cpu();
    Reduce(*self.gloo, host, c10d::ReduceOp::SUM);
    values.copy_(host);
  }
  values.div_(self.options.ranks);
  AwaitDevice(values.device());
}

bool RankGroup::AllArrived() {
  c10::intrusive_ptr<c10d::Work>& arrival = backends_->arrival;
  if (!arrival) arrival = backends_->gloo->barrier();
  if (!arrival->isCompleted()) return false;
  std::exchange(arrival, {})->wait();
  return true;
}

std::string_view RankGroup::backend() const {
  return backends_->nccl ? "nccl" : backends_->averaged ? "gloo" : "";
}

}  // namespace feedbench
