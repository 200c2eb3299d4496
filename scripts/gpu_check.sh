#!/usr/bin/env bash
set -uo pipefail
root=$(dirname "$(dirname "$(realpath "$0")")")

readonly usage="usage: $0 [--out FILE] [--model FILE] [--batches '100 1000 7500'] [--quick] [--seconds 450]
On a machine with a GPU: checks every back end at every precision, probes the driver and cuDNN, tunes the tiles, times loops,
tuned, cudnn and PyTorch, and writes it all to one file (default: results/<card>.txt). It carries on after a
failure, and leaves out whatever no longer fits in the time. Run 'make all cudnn gpu-probes' first, or run it
from the folder that 'make bundle' packs."

fail() { echo "error: $1" >&2 && exit "${2:-1}"; }

out='' model=$root/models/pmam23.yaml batches='100 1000 7500' seconds=450 quick=() steps=20
while (($# > 0)); do
  case $1 in
    --out | --model | --batches | --seconds)
      (($# > 1)) || fail "$1 needs a value" 2
      printf -v "${1#--}" %s "$2" && shift
      ;;
    --quick) quick=(--quick) steps=1 ;;
    -h | --help) echo "$usage" && exit ;;
    *) fail "there is no option $1; see --help" 2 ;;
  esac
  shift
done
[[ $seconds =~ ^(0|[1-9][0-9]*)$ ]] || fail "--seconds needs a whole number, not '$seconds'" 2
[[ $batches =~ ^\ *([1-9][0-9]*\ *)+$ ]] || fail "--batches needs sizes with spaces between, not '$batches'" 2
read -ra sizes <<<"$batches"

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
python=${PYTHON:-python3}

export XDG_CACHE_HOME=$scratch/cache # So that the tiles are timed now.

first_check() { timeout 60 "$root/main" check --on gpu --devices 1 --backend loops --only conv --quick >"$scratch/first" 2>&1; }
unqueued=''
if ! first_check; then
  unqueued=$(tail -n 1 "$scratch/first")
  export PRAGMANET_GPU_LAUNCH=standard
  first_check || { tail -n 1 "$scratch/first" >&2 && exit 1; }
fi
card=$(sed -nE '1s/^GPU [0-9]+ \((.*)\)$/\1/p' "$scratch/first")
cards=$("$root/main" info | grep -c '^device: *GPU')
simulated=false
[[ ${card,,} != *sim* ]] || simulated=true
if [[ -z $out ]]; then
  folder=$root/results
  ! $simulated || folder=${TMPDIR:-/tmp}
  out=$folder/$(tr -cs '[:alnum:]' - <<<"${card,,}" | sed 's/-$//').txt
fi
{ mkdir -p "$(dirname "$out")" && : >"$out"; } || exit 1

# A node often has cuDNN only where the loader doesn't look: in its toolkit, or beside PyTorch. PyTorch itself
# must keep to its own.
library_path=${LD_LIBRARY_PATH:-}
if [[ $(ldd "$root/main-cudnn" 2>/dev/null) == *'not found'* ]]; then
  packages=$("$python" -c 'import sysconfig; print(sysconfig.get_path("purelib"))' 2>/dev/null)
  for folder in "${CUDNN_ROOT:-/usr}"/lib{64,} "${CUDA_HOME:-/usr/local/cuda}/lib64" "$packages"/nvidia/*/lib; do
    [[ ! -d $folder || $folder == /usr/lib* ]] || library_path+=${library_path:+:}$folder
  done
fi
with_cudnn=(env "LD_LIBRARY_PATH=$library_path")

say() { printf '%s\n' "$@" | tee -a "$out"; }

failed=0 skipped=0
skip() { say '' "## $1" "skipped: $2" && ((++skipped)); }

# part checks|times TITLE COMMAND...: succeeds if the command does, and leaves its output in $scratch/last.
part() {
  local kind=$1 title=$2 left=$((seconds - SECONDS)) status=0 printed
  shift 2
  ((left > 0)) || { skip "$title" 'out of time' && return 1; }
  timeout -k 5 $((left < 120 ? left : 120)) "$@" >"$scratch/last" 2>&1 || status=$?
  say '' "## $title"
  if $simulated && [[ $kind == times ]] && ((status == 0)); then
    say 'ran; a simulator gives no times'
  else
    printed=$(<"$scratch/last")
    say "${printed//"$root/"/}"
  fi
  ((status == 0)) && return
  say "FAILED with status $status" && ((++failed))
  return 1
}

# time_step NAME PROGRAM BACKEND PRECISION BATCH OPTION...
declare -A ms
time_step() {
  local name=$1 program=$2 backend=$3 precision=$4 batch=$5
  shift 5
  part times "$backend, $precision, batch $batch, $*" "${with_cudnn[@]}" "$root/$program" bench "$model" \
    --on gpu --backend "$backend" --precision "$precision" --batch "$batch" "$@" &&
    ms[$name $precision $batch]=$(awk '/ms per batch/ {print $1}' "$scratch/last")
}

say "card: $card, $cards of them" \
  "driver: $(nvidia-smi --query-gpu=driver_version --format=csv,noheader 2>/dev/null | head -n 1 | grep . || echo unknown)" \
  "commit: $(cat "$root/COMMIT" 2>/dev/null || git -C "$root" describe --always --dirty 2>/dev/null || echo unknown)" \
  "date: $(date -u +%F)"
[[ -z $unqueued ]] || { say '' '## queued launches' "FAILED, so all that follows has standard ones: $unqueued" && ((++failed)); }
part checks 'build and devices' "$root/main" info

# The ranking comes first, since it must not be what time runs out on. bench checks what it times.
for batch in "${sizes[@]}"; do
  for precision in fp32 tf32 bf16; do
    time_step tuned main tuned $precision "$batch" --fuse on --timers off --steps $steps
    time_step cudnn main-cudnn cudnn $precision "$batch" --fuse on --timers off --steps $steps
  done
done

# shellcheck disable=SC2016
part times 'the tiles that were fastest' bash -c 'cat "$0"/pragmanet/tiles-*.json 2>/dev/null || echo none were timed' "$XDG_CACHE_HOME"

for precision in fp32 tf32 bf16; do
  part checks "check, $precision" "$root/main" check --on gpu --devices 1 --precision $precision "${quick[@]}"
  part checks "check cudnn, $precision" "${with_cudnn[@]}" "$root/main-cudnn" check --on gpu --devices 1 \
    --backend cudnn --precision $precision "${quick[@]}"
done

# Sixteen images of noise. The second step's loss shows whether the cards' gradients were combined correctly.
if ((cards > 1)); then
  for split in train t10k; do
    { printf '\0\0\10\3\0\0\0\20\0\0\0\34\0\0\0\34' && head -c $((16 * 28 * 28)) /dev/urandom; } >"$scratch/$split-images-idx3-ubyte"
    { printf '\0\0\10\1\0\0\0\20' && printf '\0\1%.0s' {1..8}; } >"$scratch/$split-labels-idx1-ubyte"
  done
  # shellcheck disable=SC2016
  part checks "1 card against $cards" bash -c 'for cards in 1 "$2"; do
      "$0" 16 2 2 1 "$cards" --on gpu --lr 0.001 --data "$1" --out "$1/run" --overwrite | grep "^error"
    done | awk "{ print; loss[NR] = \$3 } END { exit !(NR == 2 && (loss[1] - loss[2]) ^ 2 < 1e-8) }"' \
    "$root/main" "$scratch" $((cards < 8 ? cards : 8))
fi

if [[ -x $root/gpu-probes ]]; then
  for probe in volumes variance fused-relu repeats graphs; do
    part checks "cuDNN: $probe" "${with_cudnn[@]}" "$root/gpu-probes" $probe
  done
  $simulated || part times 'cuDNN: bias' "${with_cudnn[@]}" "$root/gpu-probes" bias
  for wait in spin block; do
    part times "an empty region, waiting by $wait" "${with_cudnn[@]}" PRAGMANET_GPU_WAIT=$wait "$root/gpu-probes" launch
  done
else
  skip probes "there is no gpu-probes; 'make gpu-probes' builds it"
fi
for variable in PRAGMANET_GPU_LAUNCH=standard PRAGMANET_GPU_TUNE=off; do
  part times "tuned, fp32, batch ${sizes[0]}, with $variable" env $variable "$root/main" bench "$model" --on gpu \
    --batch "${sizes[0]}" --timers off --steps $steps
done

twin=$(basename "$model" .yaml)
if PYTHONPATH=$root/scripts "$python" -c 'import sys, peer.networks as n; n.NETWORKS[sys.argv[1]]' "$twin" 2>/dev/null; then
  if part times PyTorch "$python" "$root/scripts/time_pytorch.py" "$twin" "${sizes[@]}" --steps $steps --layers \
    --device "$($simulated && echo cpu || echo cuda)"; then
    while read -r _ precision batch time _; do ms[torch $precision $batch]=$time; done < <(grep '^step ' "$scratch/last")
  fi
else
  skip PyTorch "$python lacks torch or safetensors, or $twin is no built-in model"
fi

for batch in "${sizes[@]}"; do
  for precision in fp32 tf32; do
    time_step layers main tuned $precision "$batch" --fuse off --steps $steps
    time_step layers main-cudnn cudnn $precision "$batch" --fuse off --steps $steps
  done
  time_step layers main loops fp32 "$batch" --fuse off --steps $((steps < 3 ? steps : 3))
done
((cards < 2)) || time_step layers main tuned fp32 "${sizes[-1]}" --devices "$cards" --steps $steps

say '' '## ms per step, with --fuse on --timers off' \
  "$(printf '%-10s%7s%10s%10s%10s%17s%19s' precision batch tuned cudnn PyTorch 'tuned vs cudnn' 'cudnn vs PyTorch')"
for precision in fp32 tf32 bf16; do
  for batch in "${sizes[@]}"; do
    row=$(awk -v t="${ms[tuned $precision $batch]:-}" -v c="${ms[cudnn $precision $batch]:-}" \
      -v p="${ms[torch $precision $batch]:-}" '
      function time(x) { return x ? x : "-" }
      function speed(ours, theirs) { return ours && theirs ? sprintf("%.2fx", theirs / ours) : "-" }
      BEGIN { printf "%10s%10s%10s%17s%19s", time(t), time(c), time(p), speed(t, c), speed(c, p) }')
    ! $simulated || row=$(sed -E 's/[0-9]/?/g' <<<"$row")
    say "$(printf '%-10s%7s' $precision "$batch")$row"
  done
done
say "In bf16, cudnn's convolutions are those of tuned: cuDNN has none for fp32 tensors." \
  '' "$failed failed, $skipped skipped, in $SECONDS s"
echo "wrote $out"
((failed == 0))
