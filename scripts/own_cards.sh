#!/usr/bin/env bash
# Shows each rank only its own cards: mpirun -np 4 scripts/own_cards.sh ./main train ...
# Otherwise OpenMP opens every card in every rank, which costs memory, and fails on cards that take one process.
set -euo pipefail
(($# > 0)) || { echo 'error: give the command that each rank runs' >&2 && exit 2; }

rank=${OMPI_COMM_WORLD_LOCAL_RANK:-${MPI_LOCALRANKID:-${PALS_LOCAL_RANKID:-${SLURM_LOCALID:-}}}}
each=1 previous=''
[[ ! ${6:-} =~ ^[0-9]+$ || ! $2 =~ ^[0-9]+$ ]] || each=$6 # The experiment's DEVICES.
for word; do
  [[ $previous != --devices && $word != --devices=* ]] || each=${word#--devices=}
  previous=$word
done
IFS=, read -ra cards <<<"${CUDA_VISIBLE_DEVICES-$(nvidia-smi -L 2>/dev/null | sed -nE 's/^GPU ([0-9]+):.*/\1/p' | paste -sd,)}"

# With too few to go round, the scheduler has shared them out already, or the ranks must share.
if [[ -n $rank && $each =~ ^[1-9][0-9]*$ ]] && (((rank + 1) * each <= ${#cards[@]})); then
  CUDA_VISIBLE_DEVICES=$(IFS=, && echo "${cards[*]:rank*each:each}")
  export CUDA_VISIBLE_DEVICES
fi
exec "$@"
