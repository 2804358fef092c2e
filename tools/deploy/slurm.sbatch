#!/usr/bin/env bash
# One rank for each GPU. From the repository's root, on a file system that the nodes share, or with
# FEEDBENCH set to an installed program:
#   sbatch [SBATCH OPTIONS] tools/deploy/slurm.sbatch [OPTIONS OF feedbench run]
#SBATCH --job-name=feedbench
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=8
#SBATCH --gres=gpu:8
#SBATCH --cpus-per-task=12
#SBATCH --time=00:30:00
set -euo pipefail

# The ranks admit one another by it, and srun passes it on. A job with servers uses theirs.
if [[ -z ${FEEDBENCH_TOKEN:-} && " $*" != *" --server"[\ =]* ]]; then
  FEEDBENCH_TOKEN=$(od -An -N32 -tx1 /dev/urandom | tr -d ' \n')
  export FEEDBENCH_TOKEN
fi

# Slurm 22.05 and later do not pass the count of CPUs on to srun. With --kill-on-bad-exit, the ranks
# would not get to say which of them failed.
exec srun --cpus-per-task="$SLURM_CPUS_PER_TASK" --kill-on-bad-exit=0 \
  "${FEEDBENCH:-build/bin/feedbench}" run --json "feedbench-$SLURM_JOB_ID.json" "$@"
