#!/usr/bin/env bash
set -euo pipefail
scripts=$(dirname "$(realpath "$0")")

readonly usage="usage: $0 [nsys|ncu|nvprof|perf|timers] [--out DIR] [--profile-steps A:B] -- ./main ARGUMENT...
Runs the experiment, train or bench under a profiler, by default the best that is installed, and sums up by layer.
The profiler's files and our trace go to DIR (default: a new folder in runs/)."

fail() { echo "error: $1" >&2 && exit "${2:-1}"; }
notice() { echo "notice: $1" >&2; }

tool='' out='' extra=()
while (($# > 0)) && [[ $1 != -- ]]; do
  case $1 in
    nsys | ncu | nvprof | perf | timers) tool=$1 ;;
    --out | --profile-steps)
      (($# > 1)) || fail "$1 needs a value" 2
      if [[ $1 == --out ]]; then out=$2; else extra+=("$1" "$2"); fi
      shift
      ;;
    -h | --help) echo "$usage" && exit ;;
    *) fail "'$1' is neither a tool nor an option; the command goes after --, as --help shows" 2 ;;
  esac
  shift
done
(($# > 1)) || fail 'give the command after --, such as: -- ./main bench pmam23' 2
shift
command -v "$1" >/dev/null || fail "cannot run $1; build it first"
command -v python3 >/dev/null || fail 'summing a profile needs python3'

# conda-forge keeps nsys inside Nsight Compute's folder.
if ! command -v nsys >/dev/null && ncu=$(command -v ncu); then
  for folder in "${ncu%/bin/ncu}"/nsight-compute-*/host/target-linux-*; do PATH+=":$folder"; done
fi

about=$("$1" info 2>/dev/null) || true
newest_card=$(sed -nE 's/^device: +GPU .*, sm_([0-9]+)([0-9])\)$/\1.\2/p' <<<"$about" | sort -n | tail -n 1)
on_gpu=false
[[ -z $newest_card || " $* " =~ --on[\ =]cpu ]] || on_gpu=true

usable() {
  case $1 in
    perf) perf record -q -o /dev/null true &>/dev/null ;;
    nvprof) command -v nvprof >/dev/null && ((${newest_card%.*} + 0 < 8)) ;;
    nsys) [[ $(nsys stats --help-reports 2>&1) =~ nvtx_?kern_?sum ]] ;;
    *) command -v "$1" >/dev/null ;;
  esac
}

first_usable() {
  for tool; do usable "$tool" && return; done
  tool=timers
  notice "none of these profilers is installed and usable: $*; our own timers and trace will do"
}

if [[ $tool == nvprof && -n $newest_card ]] && ((${newest_card%.*} >= 8)); then
  notice "nvprof refuses the A100 and later cards, and this one is $newest_card; its successor is nsys"
  first_usable nsys ncu
elif [[ -z $tool ]]; then
  if $on_gpu; then first_usable nsys ncu nvprof; else first_usable perf nsys; fi
elif [[ $tool == ncu || $tool == nvprof ]] && ! $on_gpu; then
  fail "$tool profiles only GPU kernels, and this command would run on the host; use perf"
elif [[ $tool != timers ]] && ! usable "$tool"; then
  command -v "$tool" >/dev/null || fail "$tool is not installed; name no tool, and the best that is will be used"
  [[ $tool != nsys ]] || fail "this nsys is too old to sum kernels by layer; use a newer one, or timers"
  fail "perf may not record here; lower /proc/sys/kernel/perf_event_paranoid to 2, or use timers"
fi
if [[ $tool == n* && $about =~ NVTX:\ +off ]]; then
  fail "$1 was built without NVTX, so $tool cannot tell its layers apart; see what 'make config' says"
fi

if [[ -z $out ]]; then
  mkdir -p runs 2>/dev/null && out=$(mktemp -d "runs/$(date +%Y%m%d-%H%M%S)-$tool-XXX" 2>/dev/null) || out=runs
fi
{ mkdir -p -- "$out" 2>/dev/null && [[ -w $out ]]; } || fail "cannot write to the folder $out; name another with --out"
[[ $out == /* ]] || out=./$out

trace=$out/trace.json previous=''
for word; do
  [[ $previous != --trace ]] || trace=$word
  [[ $word != --trace=* ]] || trace=${word#*=}
  previous=$word
done
program=("$@" "${extra[@]}" --trace "$trace")

outputs=()
case $tool in
  timers) "${program[@]}" ;;
  perf)
    pipes=$(mktemp -d)
    trap 'rm -rf "$pipes"' EXIT
    mkfifo "$pipes/commands" "$pipes/answers"
    PRAGMANET_PERF_CONTROL=$pipes/commands,$pipes/answers perf record --quiet --clockid CLOCK_MONOTONIC --freq 999 \
      --delay -1 --control "fifo:$pipes/commands,$pipes/answers" -o "$out/perf.data" -- "${program[@]}"
    outputs=("$out/samples.txt")
    perf script -i "$out/perf.data" --ns -F time,ip,sym >"${outputs[0]}"
    ;;
  nsys)
    # Older versions have other words for the end of a capture, for their file and for their reports.
    ending=(--stop-on-range-end false)
    [[ $(nsys profile --help 2>&1) != *--capture-range-end* ]] || ending=(--capture-range-end stop)
    known=$(nsys stats --help-reports 2>&1) || true
    rm -f "$out"/nsys.{sqlite,nsys-rep,qdrep}
    # Unless told otherwise, nsys starts a capture only on a name that was registered with NVTX.
    NSYS_NVTX_PROFILER_REGISTER_ONLY=0 nsys profile --trace "$($on_gpu && echo cuda,)nvtx" --sample none --cpuctxsw none \
      --capture-range nvtx --nvtx-capture profile "${ending[@]}" --force-overwrite true -o "$out/nsys" \
      "${program[@]}"
    recorded=$out/nsys.nsys-rep
    [[ ! -e $out/nsys.qdrep ]] || recorded=$out/nsys.qdrep
    for report in nvtx_sum nvtx_kern_sum; do
      outputs+=("$out/$report.csv")
      [[ $known == *$report* ]] || report=${report//_/}
      nsys stats --quiet --report "$report" --format csv "$recorded" >"${outputs[-1]}"
    done
    ;;
  ncu)
    ncu --nvtx --nvtx-include profile --force-overwrite --export "$out/ncu" "${program[@]}"
    outputs=("$out/kernels.csv")
    ncu --import "$out/ncu.ncu-rep" --csv --page raw --metrics gpu__time_duration.sum --print-nvtx-rename kernel \
      >"${outputs[0]}"
    ;;
  nvprof)
    # Its own summary has a section for each NVTX range, and so for each layer.
    nvprof --profile-from-start off --normalized-time-unit ms --log-file "$out/nvprof.txt" "${program[@]}"
    cat "$out/nvprof.txt"
    ;;
esac
python3 "$scripts/sum_profile.py" "$tool" "$trace" "${outputs[@]}" | tee "$out/summary.txt"
echo "the profile is in $out; $trace opens in Perfetto"
