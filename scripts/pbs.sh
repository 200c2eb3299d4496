#!/usr/bin/env bash
# Trains under PBS Professional or OpenPBS, and submits itself again until the run is complete. From the project's folder:
#   ARGS='MODEL [OPTION...]' qsub -l select=4:ncpus=32:mpiprocs=4:ompthreads=8:ngpus=4 -l walltime=2:00:00 scripts/pbs.sh
# qsub passes no arguments to a script, so they may come in ARGS, quoted as in a shell.
# The next job gets the same queue, account, project, select, place and walltime; put any other request in a directive.
# PRAGMANET_PROGRAM names another program than ./main.
#PBS -N pragmanet
#PBS -r y
#PBS -j oe
#PBS -V
set -euo pipefail
cd "${PBS_O_WORKDIR:?submit this with qsub}"
(($# > 0)) || eval "set -- ${ARGS:-}"
(($# > 0)) || { echo 'error: give a model, and any options of train, in ARGS' >&2 && exit 2; }

out=runs/pbs-${PBS_JOBID%%.*} previous=''
for word; do
  [[ $previous != --out && $word != --out=* ]] || out=${word#--out=}
  previous=$word
done

# qstat folds long lines.
asked_for() { qstat -f "$PBS_JOBID" | sed -z 's/\n\t//g' | sed -n "s/^ *$1 = //p"; }
walltime=$(asked_for Resource_List.walltime)
IFS=: read -r hours minutes seconds <<<"${walltime:?the job has no walltime}"
allowed=$((10#$hours * 3600 + 10#$minutes * 60 + 10#$seconds))

launch=("${PRAGMANET_PROGRAM:-./main}")
[[ ! -x scripts/own_cards.sh ]] || launch=(scripts/own_cards.sh "${launch[@]}")
# PBS sends no warning, so the program watches the clock.
mpiexec "${launch[@]}" train --max-time $((allowed - (allowed > 1200 ? 120 : allowed / 10))) "$@" --out "$out" --resume
[[ $(tail -n 1 "$out/metrics.jsonl") != '{"event":"test"'* ]] || exit 0
account=$(asked_for Account_Name) project=$(asked_for project) place=$(asked_for Resource_List.place)
# The queue that a job runs from may take jobs only from the routing queue that it was submitted to.
ARGS=$(printf '%q ' "$@" --out "$out") qsub -q "${PBS_O_QUEUE:-$PBS_QUEUE}" ${account:+-A "$account"} \
  ${project:+-P "$project"} ${place:+-l "place=$place"} \
  -l "select=$(asked_for Resource_List.select)" -l "walltime=$walltime" scripts/pbs.sh
