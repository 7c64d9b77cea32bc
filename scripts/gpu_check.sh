#!/usr/bin/env bash
# Checks and measures pointops on this machine's GPU, with no network. Each stage stands alone, ends within
# five minutes, and writes to REPORT_DIR as it goes. docs/cuda.md describes them.
#
# Usage: scripts/gpu_check.sh [--rehearse] REPORT_DIR [STAGE...]     (all stages by default)
# Needs nvcc, and a `python` with CUDA torch, the `test` extra's packages, scikit-build-core, pybind11,
# cmake and ninja. --rehearse needs no GPU: it runs every stage at toy size on the installed pointops.
# Exit status: 0 if all passed, 1 if something failed, 3 if only the full-size runs have more to do.
set -uo pipefail
all_stages=(build tests training sanitizer peers kernels features steps runs)
rehearsal=false
[[ ${1:-} == --rehearse ]] && rehearsal=true && shift
report=$(realpath -m "${1:?usage: $0 [--rehearse] REPORT_DIR [${all_stages[*]}]}")
shift
(($#)) || set -- "${all_stages[@]}"
for stage; do
  [[ " ${all_stages[*]} " == *" $stage "* ]] ||
    { echo "no stage $stage; choose from: ${all_stages[*]}" >&2 && exit 2; }
done
budget=${BUDGET:-300}
[[ $budget =~ ^[1-9][0-9]*$ ]] || { echo "BUDGET must be a whole number of seconds" >&2 && exit 2; }
grace=15 # seconds between interrupting a command and killing it
kept=${KEEP:+$(realpath -m "$KEEP")}
cd "$(dirname "$0")/.." || exit
export PYTHONUNBUFFERED=1

if $rehearsal; then
  report=$report/rehearsal # apart from real results
  kept=$report/kept device=cpu toy=(--toy)
  export POINTOPS_CACHE=$kept/cache
else
  kept=${kept:-$PWD/build/gpu_check} device=cuda toy=()
  export PYTHONPATH=$kept/site:$kept/peers${PYTHONPATH:+:$PYTHONPATH}
  python -c "import sys, torch; sys.exit(0 if torch.cuda.is_available() else 'torch sees no GPU')" || exit 1
fi
mkdir -p "$report" "$kept" || exit
touch "$report/summary.txt"
earlier_lines=$(wc -l <"$report/summary.txt")

note() { echo "$(date +%FT%T) $*" | tee -a "$report/summary.txt"; }

# left [RESERVE]: the seconds that this stage still has, less a reserve. At least 1, since 0 means no limit.
left() {
  local seconds=$((deadline - SECONDS - ${1:-0}))
  echo $((seconds > 0 ? seconds : 1))
}

# step NAME COMMAND...: keeps the command's output in NAME.log, and notes how it ended. It is interrupted
# rather than terminated, so that pytest still reports the failures it has seen.
step() {
  local log=$report/$1.log status=0
  timeout --signal=INT --kill-after=$grace "$(left)" "${@:2}" >"$log" 2>&1 || status=$?
  case $1:$status in
    *:0) note "$1: passed" ;;
    runs*:3) note "$1: UNFINISHED, repeat this stage" ;;
    *:124 | *:137) note "$1: FAILED to finish in time, see $log" ;;
    *) tail -n 25 "$log"; note "$1: FAILED, see $log" ;;
  esac
  return $status
}

install=(python -m pip install --no-index --no-deps --no-build-isolation --no-cache-dir --upgrade --target)

# Every stage starts here, and builds only if the sources have changed since the last build.
build() {
  local sources loaded
  sources=$(find CMakeLists.txt pyproject.toml csrc pointops python toolchain -type f ! -name '*.pyc' -print0 |
    sort -z | xargs -0 sha256sum | sha256sum)
  [[ $(cat "$kept/sources" 2>/dev/null) == "$sources" ]] && return
  rm -rf "$kept/sources" "$kept/site"
  if $rehearsal; then
    step build "${install[@]}" "$kept/site" --dry-run . || return
  else
    POINTOPS_CUDA=ON step build "${install[@]}" "$kept/site" --verbose . || return
    loaded=$(python -c "from pointops import _C; print(_C.__file__)")
    [[ $loaded == "$kept"/* ]] ||
      { note "build: FAILED, since Python loads ${loaded:-nothing} in its place" && return 1; }
  fi
  echo "$sources" >"$kept/sources"
}

# A test that waits for a hung kernel cannot be interrupted, so the fault handler names it.
pytest=(python -m pytest -v --tb=short -o faulthandler_timeout=60 --device "$device")

# run_tests NAME REHEARSED ARGUMENT...: a rehearsal collects them all, and runs those that REHEARSED names.
run_tests() {
  local options=()
  if $rehearsal; then
    options=(-k "$2")
  elif python -c "import xdist" 2>/dev/null; then
    options=(-n $((($(env -u OMP_NUM_THREADS nproc) + 1) / 2)) --maxprocesses 8 --dist worksteal)
  fi
  OMP_NUM_THREADS=1 step "$1" "${pytest[@]}" "${options[@]}" "${@:3}"
}

stage_build() { note "build: up to date in $kept"; }

stage_tests() {
  run_tests tests test_clips -m "not reference" --ignore tests/cuda/test_training.py \
    tests/cuda tests/ops tests/compat tests/data/test_clips.py
}

stage_training() {
  run_tests training "test_ragged and mae and not segmenter" tests/training/test_replay.py tests/cuda/test_training.py
}

# Without torch's caching, each tensor is an allocation of its own, with bounds that memcheck knows.
# Importing torch may outlast the sanitiser's patience, and torch makes API calls that it expects to fail.
stage_sanitizer() {
  local tool sanitizer
  for tool in memcheck racecheck; do
    sanitizer=(compute-sanitizer --tool "$tool" --error-exitcode 1 --launch-timeout 0 --report-api-errors no
      --kernel-name kns=pointops)
    $rehearsal && sanitizer=()
    OMP_NUM_THREADS=1 PYTORCH_NO_CUDA_MEMORY_CACHING=1 step "$tool" "${sanitizer[@]}" \
      "${pytest[@]}" -m "not large" tests/cuda/test_variants.py &
  done
  wait
}

stage_peers() {
  local file name options=()
  $rehearsal && options=(--dry-run)
  for file in wheels/*.whl wheels/*.tar.gz; do
    name=peer-$(basename "$file")
    [[ -f $file && ! -f $kept/$name ]] || continue
    step "$name" "${install[@]}" "$kept/peers" "${options[@]}" "$file" && touch "$kept/$name"
  done
  note "peers: $(find "$kept" -maxdepth 1 -name 'peer-*' | wc -l) from wheels/ are installed"
}

# bench_ops NAME SECONDS ARGUMENT...: when its time is up, NAME/ops.md names the cases that were not run.
bench_ops() {
  step "$1" python -m bench.ops --device "$device" "${toy[@]}" --out "$report/$1" --budget "$2" "${@:3}"
}

stage_kernels() {
  local cases=${CASES:-^(paper|video|scale)|kitti}
  bench_ops kernels-alone "$(left $((budget * 2 / 3)))" --case "$cases" --alone # the rivals may take all the rest
  bench_ops kernels "$(left 30)" --case "$cases"
}

stage_features() { bench_ops features "$(left 30)" --case '^features'; }

stage_steps() {
  local mae=(--batch_size 128 --steps 50) video=(--batch_size 24)
  $rehearsal && mae=(--batch_size 2 --steps 1 --rounds 1) video=(--batch_size 2 --rounds 1)
  step train_step python -m bench.train_step --accelerator "$device" "${toy[@]}" "${mae[@]}"
  step video_step python -m bench.video_step --accelerator "$device" "${toy[@]}" "${video[@]}"
}

stage_runs() {
  local piece=(python -m bench.full_runs "$report/runs" --runs "$kept/runs" --accelerator "$device" "${toy[@]}")
  if $rehearsal; then # a piece that stops after one step, so that the next has to resume
    "${piece[@]}" --minutes 0 >"$report/runs-first.log" 2>&1
    (($? != 1)) || note "runs: FAILED, see $report/runs-first.log"
  fi
  step runs "${piece[@]}" --minutes "$(awk "BEGIN { print $(left 45) / 60 }")" # 45 s to start, save and score
}

for stage; do
  deadline=$((${started:-0} + budget - grace))
  build || exit 1
  "stage_$stage"
  started=$SECONDS
done

outcome=$(tail -n +$((earlier_lines + 1)) "$report/summary.txt")
[[ $outcome == *FAILED* ]] && exit 1
[[ $outcome == *UNFINISHED* ]] && exit 3
exit 0
