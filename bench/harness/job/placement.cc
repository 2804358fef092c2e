#include "bench/harness/job/placement.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <set>
#include <utility>

#include "common/text.h"
#include "common/units.h"

namespace feedbench::bench {
namespace {

using Cpus = std::vector<uint32_t>;
using Ranks = std::vector<uint32_t>;

std::pair<std::string, std::string> HostOf(const RankInfo& info) {
  return {info.host().machine_id(), info.host().name()};
}

bool IsNear(const RankInfo::Gpu& gpu, uint32_t cpu) {
  return std::ranges::count(gpu.near_cpus(), cpu) > 0;
}

// `users` counts the ranks that each of its host's GPUs has so far, by bus id.
Status ChooseGpu(const RankInfo& info, std::map<std::string, int>& users, Placement& place) {
  if (info.gpus().empty()) return {};
  // The least used, and of those one near the CPUs, where a launcher has given the rank its own.
  const auto best = std::ranges::min_element(info.gpus(), {}, [&](const RankInfo::Gpu& gpu) {
    const auto near = [&](uint32_t cpu) { return IsNear(gpu, cpu); };
    return std::pair(users[gpu.bus_id()], std::ranges::none_of(info.host().cpus(), near));
  });
  const int index = ParseInteger<int>(Split(info.scenario().trainer().device(), ':').back())
                        .value_or(best - info.gpus().begin());
  if (index >= info.gpus_size()) return {};
  const RankInfo::Gpu& gpu = info.gpus(index);
  place.set_gpu(index);
  place.set_gpu_bus_id(gpu.bus_id());
  if (++users[gpu.bus_id()] == 1 || !gpu.exclusive()) return {};
  return UsageError(
      "rank {} would share GPU {}, which is in exclusive-process mode\nUse one rank for each GPU.",
      place.rank(), index);
}

void PlaceFeed(const RankInfo& info, Placement& place) {
  if (!place.has_gpu()) return;
  const RankInfo::Gpu& gpu = info.gpus(static_cast<int>(place.gpu()));
  const auto near = [&](uint32_t cpu) { return IsNear(gpu, cpu); };
  place.set_far_from_gpu(!gpu.near_cpus().empty() && std::ranges::none_of(place.cpus(), near) &&
                         std::ranges::none_of(place.reserved_cpus(), near));
  if (info.scenario().job().bind() == "off") return;
  for (const uint32_t cpu : place.cpus()) {
    if (near(cpu)) place.add_feed_cpus(cpu);
  }
}

// Part `turn` of so many.
Cpus PartOfCpus(const Cpus& cpus, size_t turn, size_t parts) {
  return {cpus.data() + cpus.size() * turn / parts, cpus.data() + cpus.size() * (turn + 1) / parts};
}

// Of `cpus`, for each of the ranks that may all run on them. Those near its GPU come last.
std::vector<Cpus> Divide(const Cpus& cpus, const std::vector<RankInfo>& infos, const Ranks& ranks,
                         std::vector<Placement>& placement) {
  std::map<Cpus, std::vector<size_t>> nodes;
  Cpus spare = cpus;
  for (size_t turn = 0; turn < ranks.size(); ++turn) {
    const Placement& place = placement[ranks[turn]];
    const auto is_near = [&](uint32_t cpu) {
      return place.has_gpu() &&
             IsNear(infos[place.rank()].gpus(static_cast<int>(place.gpu())), cpu);
    };
    Cpus near;
    std::ranges::copy_if(cpus, std::back_inserter(near), is_near);
    std::erase_if(spare, is_near);
    nodes[near].push_back(turn);
  }
  const bool by_node = std::ranges::all_of(
      nodes, [](const auto& node) { return node.first.size() >= node.second.size(); });
  std::vector<Cpus> shares(ranks.size());
  for (const auto& [near, turns] : nodes) {
    for (size_t i = 0; const size_t turn : turns) {
      shares[turn] = PartOfCpus(by_node ? spare : cpus, turn, ranks.size());
      if (by_node)
        std::ranges::copy(PartOfCpus(near, i++, turns.size()), std::back_inserter(shares[turn]));
      placement[ranks[turn]].set_near_gpu(by_node);
    }
  }
  return shares;
}

// A model gets a core to itself if that leaves one for loading.
uint32_t CoresToReserve(const Scenario& scenario, const Placement& place) {
  if (scenario.job().has_reserve_cores()) return scenario.job().reserve_cores();
  return scenario.trainer().has_model() && scenario.job().bind() != "off" && place.cores() >= 2 ? 1
                                                                                                : 0;
}

Status TakeShare(Cpus share, uint32_t reserve, Placement& place) {
  if (reserve > 0 && place.cores() <= reserve) {
    return UsageError(
        "--reserve-cores {} leaves rank {} no core for loading: its share of the host is {}",
        reserve, place.rank(), FormatNumber(place.cores()));
  }
  const auto first_reserved = share.end() - reserve;
  std::sort(share.begin(), first_reserved);
  std::sort(first_reserved, share.end());
  place.mutable_cpus()->Add(share.begin(), first_reserved);
  place.mutable_reserved_cpus()->Add(first_reserved, share.end());
  return {};
}

// `ranks` may all run on `cpus`, even if they are in different containers, which have their own
// quotas.
Status ShareOut(const Cpus& cpus, const std::vector<RankInfo>& infos, const Ranks& ranks,
                std::vector<Placement>& placement) {
  const bool divided =
      infos[ranks.front()].scenario().job().bind() != "off" && cpus.size() >= ranks.size();
  const std::vector<Cpus> shares =
      divided ? Divide(cpus, infos, ranks, placement) : std::vector(ranks.size(), cpus);
  for (size_t turn = 0; const uint32_t rank : ranks) {
    const RankInfo& info = infos[rank];
    const Cpus& share = shares[turn++];
    double cores =
        static_cast<double>(share.size()) / static_cast<double>(divided ? 1 : ranks.size());
    if (info.host().cores() < info.host().cpus_size()) {
      const auto under_quota = std::ranges::count_if(
          ranks, [&](uint32_t other) { return OnOneHost(infos[other], info); });
      cores = std::min(cores, info.host().cores() / static_cast<double>(under_quota));
    }
    placement[rank].set_cores(cores);
    RETURN_IF_ERROR(
        TakeShare(share, CoresToReserve(info.scenario(), placement[rank]), placement[rank]));
  }
  return {};
}

uint32_t WorkersOf(const Scenario& scenario, const Placement& place, uint32_t neighbours) {
  if (!scenario.pipeline().has_workers())
    return static_cast<uint32_t>(std::ceil(place.cores() - place.reserved_cpus_size()));
  return std::max(
      (scenario.pipeline().workers() + neighbours - 1 - place.local_rank()) / neighbours, 1U);
}

}  // namespace

StatusOr<std::vector<Placement>> PlaceRanks(const std::vector<RankInfo>& infos) {
  std::vector<Placement> placement(infos.size());
  std::map<std::pair<std::string, std::string>, uint32_t> on_host;
  std::map<std::pair<std::string, std::string>, std::map<std::string, int>> gpu_users;
  std::map<std::pair<std::string, Cpus>, Ranks> with_cpus;
  for (uint32_t rank = 0; rank < infos.size(); ++rank) {
    const Host& host = infos[rank].host();
    placement[rank].set_rank(rank);
    placement[rank].set_local_rank(on_host[HostOf(infos[rank])]++);
    placement[rank].set_host(host.name());
    RETURN_IF_ERROR(ChooseGpu(infos[rank], gpu_users[HostOf(infos[rank])], placement[rank]));
    with_cpus[{host.machine_id(), {host.cpus().begin(), host.cpus().end()}}].push_back(rank);
  }
  for (const auto& [cpus, ranks] : with_cpus)
    RETURN_IF_ERROR(ShareOut(cpus.second, infos, ranks, placement));
  for (Placement& place : placement) {
    const RankInfo& info = infos[place.rank()];
    place.set_workers(WorkersOf(info.scenario(), place, on_host[HostOf(info)]));
    PlaceFeed(info, place);
  }
  return placement;
}

bool OnOneHost(const RankInfo& a, const RankInfo& b) { return HostOf(a) == HostOf(b); }

bool HaveOwnGpus(const std::vector<RankInfo>& infos, const std::vector<Placement>& placement) {
  std::set<std::pair<std::string, std::string>> gpus;
  for (const Placement& place : placement) {
    if (place.has_gpu()) gpus.emplace(infos[place.rank()].host().machine_id(), place.gpu_bus_id());
  }
  return gpus.size() == placement.size();
}

}  // namespace feedbench::bench
