#include "bench/harness/job/launcher.h"

#include <array>

#include "common/text.h"
#include "pipeline/random.h"

namespace feedbench::bench {
namespace {

// The names of a launcher's variables.
struct Convention {
  const char* launcher;
  const char* rank;
  const char* ranks;
  // On this host.
  const char* local_ranks;
  // Together they tell one job from another.
  std::array<const char*, 2> job;
};

// The innermost first: srun may start mpirun, and either may start torchrun. A batch script has
// SLURM_NTASKS too, but only srun's tasks have a step.
constexpr std::array<Convention, 4> kConventions = {{
    {"torchrun", "RANK", "WORLD_SIZE", "LOCAL_WORLD_SIZE", {"TORCHELASTIC_RUN_ID", ""}},
    {"mpirun",
     "OMPI_COMM_WORLD_RANK",
     "OMPI_COMM_WORLD_SIZE",
     "OMPI_COMM_WORLD_LOCAL_SIZE",
     {"PMIX_NAMESPACE", "OMPI_MCA_ess_base_jobid"}},
    {"mpirun", "PMI_RANK", "PMI_SIZE", "MPI_LOCALNRANKS", {"SLURM_JOB_ID", "SLURM_STEP_ID"}},
    {"srun",
     "SLURM_PROCID",
     "SLURM_STEP_NUM_TASKS",
     "SLURM_STEP_TASKS_PER_NODE",
     {"SLURM_JOB_ID", "SLURM_STEP_ID"}},
}};

StatusOr<uint32_t> CountIn(const Variables& variables, const char* name, uint32_t most) {
  const std::string text = variables(name).value_or("");
  const std::optional<uint32_t> count = ParseInteger<uint32_t>(text);
  if (count && *count <= most) return *count;
  return UsageError("{} is '{}', and not a number from 0 to {}", name, Printable(text), most);
}

// Of a list such as "gpu[03-07,09].rack[1-2],login".
std::string FirstHost(std::string_view list) {
  std::string host;
  bool bracketed = false;
  bool skipping = false;
  for (const char letter : list) {
    if (letter == ',' && !bracketed) break;
    if (letter == '[' || letter == ']') {
      bracketed = letter == '[';
      skipping = false;
    } else {
      skipping |= bracketed && (letter == '-' || letter == ',');
      if (!skipping) host += letter;
    }
  }
  return host;
}

// Jobs that share a host need different ones. These lie below the kernel's ephemeral ports.
uint16_t PortOfJob(const Variables& variables, const Convention& names) {
  const std::string job =
      variables(names.job[0]).value_or("") + variables(names.job[1]).value_or("");
  return job.empty() ? 29500 : 20000 + pipeline::HashText(job) % 9000;
}

StatusOr<Address> FindRendezvous(const Variables& variables, const Convention& names) {
  Address address{variables("MASTER_ADDR").value_or(""), PortOfJob(variables, names)};
  if (variables(names.local_ranks) == variables(names.ranks)) {
    address.host = "127.0.0.1";
  } else if (address.host.empty() && variables("SLURM_STEP_NUM_TASKS") == variables(names.ranks)) {
    address.host = FirstHost(variables("SLURM_STEP_NODELIST").value_or(""));
  }
  if (address.host.empty()) {
    return UsageError(
        "{} is {}, and the ranks do not know where rank 0 is\n"
        "Pass --rendezvous HOST:PORT, with rank 0's host and a free port, or set MASTER_ADDR.",
        names.ranks, *variables(names.ranks));
  }
  if (!variables("MASTER_PORT")) return address;
  ASSIGN_OR_RETURN(address.port, CountIn(variables, "MASTER_PORT", 65534));
  // torchrun has its own store there, which another release of libtorch cannot talk to.
  if (variables("TORCHELASTIC_USE_AGENT_STORE") == "True") ++address.port;
  return address;
}

}  // namespace

StatusOr<std::optional<Launch>> DetectLaunch(const Variables& variables,
                                             const std::string& rendezvous) {
  constexpr uint32_t kMostRanks = 65536;
  for (const Convention& names : kConventions) {
    if (!variables(names.rank) || !variables(names.ranks)) continue;
    // srun also speaks PMI, and may be set to pass for MPICH's launcher.
    if (names.rank == std::string_view("PMI_RANK") && !variables(names.local_ranks) &&
        variables("SLURM_STEP_NUM_TASKS") == variables(names.ranks)) {
      continue;
    }
    Launch launch{names.launcher};
    ASSIGN_OR_RETURN(launch.ranks, CountIn(variables, names.ranks, kMostRanks));
    if (launch.ranks < 2) break;
    ASSIGN_OR_RETURN(launch.rank, CountIn(variables, names.rank, launch.ranks - 1));
    ASSIGN_OR_RETURN(launch.rendezvous, rendezvous.empty() ? FindRendezvous(variables, names)
                                                           : Address::Parse(rendezvous));
    if (variables(names.local_ranks) == variables(names.ranks))
      launch.rendezvous.host = "127.0.0.1";
    if (launch.rendezvous.port == 0)
      return UsageError("the ranks cannot find each other at port 0");
    return launch;
  }
  return std::nullopt;
}

}  // namespace feedbench::bench
