#!/usr/bin/env bash
# Trains under Slurm, and requeues itself until the run is complete. From the folder that has the program:
#   sbatch --nodes 4 --ntasks-per-node 4 --gpus-per-node 4 --cpus-per-task 8 --time 2:00:00 scripts/slurm.sh MODEL [OPTION...]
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

# NCCL fails between cards that Slurm has hidden from each other, so they are shared out by their numbers alone.
launch=("${PRAGMANET_PROGRAM:-./main}")
[[ ! -x scripts/own_cards.sh ]] || launch=(scripts/own_cards.sh "${launch[@]}")
srun --mpi="${SLURM_MPI_TYPE:-pmix}" --kill-on-bad-exit ${SLURM_CPUS_PER_TASK:+--cpus-per-task=$SLURM_CPUS_PER_TASK} \
  ${SLURM_GPUS_ON_NODE:+--gpu-bind=none} "${launch[@]}" train "$@" --out "$out" --resume
[[ $(tail -n 1 "$out/metrics.jsonl") == '{"event":"test"'* ]] || scontrol requeue "$SLURM_JOB_ID"
