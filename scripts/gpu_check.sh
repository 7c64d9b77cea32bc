#!/usr/bin/env bash
# Proves the CUDA kernels on this machine's GPU, within ten minutes and with no network: builds them, runs the
# tests and compute-sanitizer, then the benchmark for the time that is left.
#
# Usage: scripts/gpu_check.sh REPORT_DIR [tests] [sanitizer] [bench]     (all three by default)
# Needs nvcc, and a `python` with CUDA torch, the `models` extra's packages, pytest, scikit-build-core,
# pybind11, cmake and ninja.
# Installs nothing for good. Wheels and source archives in wheels/ are added for this run: see docs/cuda.md.
# BUDGET is the time limit in seconds. CASES is a regular expression that chooses the benchmark's cases.
set -uo pipefail
report=$(realpath -m "${1:?usage: $0 REPORT_DIR [tests] [sanitizer] [bench]}")
shift
stages=" ${*:-tests sanitizer bench} "
for stage in $stages; do
  [[ $stage =~ ^(tests|sanitizer|bench)$ ]] || { echo "unknown stage: $stage" >&2 && exit 2; }
done
budget=${BUDGET:-570}
cd "$(dirname "$0")/.." || exit
mkdir -p "$report" || exit
work=$(mktemp -d) || exit
trap 'rm -rf "$work"' EXIT
export PYTHONPATH=$work/site:$work/peers${PYTHONPATH:+:$PYTHONPATH} PYTHONUNBUFFERED=1

wanted() { [[ $stages == *" $1 "* ]]; }
note() { echo "$*" | tee -a "$work/summary"; }

# Runs a command until the given percentage of the budget has passed. It is interrupted rather than
# terminated, so that pytest still reports the failures it has seen.
until_percent() {
  local left=$((budget * $1 / 100 - SECONDS))
  timeout --signal=INT --kill-after=15 $((left > 0 ? left : 1)) "${@:2}"
}

# step NAME PERCENT COMMAND...: keeps the command's output in NAME.log, and notes how it ended.
step() {
  local log=$report/$1.log status=0
  until_percent "${@:2}" >"$log" 2>&1 || status=$?
  case $status in
    0) note "$1: passed" ;;
    124) note "$1: FAILED to finish in time" ;;
    *) tail -n 25 "$log"; note "$1: FAILED, see $log" ;;
  esac
  return $status
}

install=(python -m pip install --no-index --no-deps --no-build-isolation --no-cache-dir --upgrade --target)

install_peers() {
  local file
  for file in wheels/*.whl wheels/*.tar.gz; do
    [[ -f $file ]] || continue
    if ! until_percent 50 "${install[@]}" "$work/peers" "$file" >"$work/peer.log" 2>&1; then
      tail -n 5 "$work/peer.log"
      note "$file: skipped, since it did not install in time or at all"
    fi
  done
}

# A test that waits for a hung kernel cannot be interrupted, so the fault handler names it.
pytest=(python -m pytest -q --tb=short -o faulthandler_timeout=60 --device cuda)

# Without torch's caching, each tensor is an allocation of its own, with bounds that memcheck knows.
# Importing torch may outlast the sanitiser's patience, and torch makes API calls that it expects to fail.
sanitize() {
  OMP_NUM_THREADS=1 PYTORCH_NO_CUDA_MEMORY_CACHING=1 step "$1" 55 compute-sanitizer --tool "$1" \
    --error-exitcode 1 --launch-timeout 0 --report-api-errors no --kernel-name kns=pointops \
    "${pytest[@]}" -m "not large" tests/cuda/test_variants.py
}

python -c "import torch; print(torch.cuda.get_device_name(), 'with torch', torch.__version__)" 2>"$work/gpu.log" ||
  { echo "torch sees no GPU: $(tail -n 1 "$work/gpu.log")" >&2 && exit 1; }
POINTOPS_CUDA=ON step build 40 "${install[@]}" "$work/site" --verbose . || exit 1
loaded=$(python -c "from pointops import _C; print(_C.__file__)") || exit 1
[[ $loaded == "$work"/* ]] || { echo "$loaded hides this build: uninstall or delete it" >&2 && exit 1; }

if wanted bench; then install_peers & fi
if wanted tests; then
  workers=()
  python -c "import xdist" 2>/dev/null && workers=(-n $((($(env -u OMP_NUM_THREADS nproc) + 1) / 2)) --maxprocesses 8 --dist worksteal)
  OMP_NUM_THREADS=1 step tests 55 "${pytest[@]}" "${workers[@]}" -m "not reference" \
    tests/cuda tests/ops tests/compat tests/data/test_clips.py &
fi
if wanted sanitizer && command -v compute-sanitizer >/dev/null; then
  sanitize memcheck &
  sanitize racecheck &
elif wanted sanitizer; then
  note "memcheck, racecheck: NOT RUN, since compute-sanitizer is not on the PATH"
fi
wait # the benchmark needs the GPU to itself

if wanted bench; then
  bench=(python -m bench.ops --device cuda --case "${CASES:-^(paper|video|scale)|kitti}")
  step bench-alone 100 "${bench[@]}" --alone # first, since compiling the rivals may take all the time left
  until_percent 100 "${bench[@]}" --out "$report"
  case $? in
    0) note "bench: finished, see $report/ops.md" ;;
    124) note "bench: out of time; $report/ops.md has the cases that finished" ;;
    *) note "bench: FAILED" ;;
  esac
fi

printf '\nAfter %d seconds:\n' $SECONDS
cat "$work/summary"
! grep -q FAILED "$work/summary"
