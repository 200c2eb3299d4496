#!/usr/bin/env bash
# Trains under Slurm, and requeues itself until the run is complete. From the folder that has the program:
#   sbatch --nodes 4 --ntasks-per-node 4 --gpus-per-node 4 --time 2:00:00 scripts/slurm.sh MODEL [OPTION...]
# PRAGMANET_PROGRAM names another program than ./main. Slurm's warning must leave time for a step, a test and a save.
#SBATCH --job-name pragmanet
#SBATCH --requeue
#SBATCH --open-mode append
#SBATCH --signal USR1@120
set -euo pipefail
(($# > 0)) || { echo 'error: give a model, and any options of train' >&2 && exit 2; }

out=runs/slurm-${SLURM_JOB_ID:?submit this with sbatch} previous=''
for word; do
  [[ $previous != --out && $word != --out=* ]] || out=${word#--out=}
  previous=$word
done

srun --mpi="${SLURM_MPI_TYPE:-pmix}" --kill-on-bad-exit ${SLURM_CPUS_PER_TASK:+--cpus-per-task=$SLURM_CPUS_PER_TASK} \
  "${PRAGMANET_PROGRAM:-./main}" train "$@" --out "$out" --resume
[[ $(tail -n 1 "$out/metrics.jsonl") == '{"event":"test"'* ]] || scontrol requeue "$SLURM_JOB_ID"
