#!/usr/bin/env bash
# Runs the CUDA kernels without a GPU: builds their emulation, then runs tests through it.
#
# Usage: scripts/emulate_cuda.sh [PYTEST ARGUMENTS]
# Needs Linux, GCC, and a `python` with torch, pytest, pybind11, cmake and ninja.
# BUILD_DIR keeps the build elsewhere than in build/emulation.
set -euo pipefail
cd "$(dirname "$0")/.."
build=$(realpath -m "${BUILD_DIR:-build/emulation}")
compiler=${CXX:-g++}

cmake -S tests/emulation -B "$build" -G Ninja --log-level=WARNING -DCMAKE_CXX_COMPILER="$compiler" \
  -DPython_EXECUTABLE="$(command -v python)" -Dpybind11_DIR="$(python -m pybind11 --cmakedir)"
cmake --build "$build"

if (($# == 0)); then
  set -- -q tests/emulation tests/ops -m "not (large or compile or concurrent or reference or cpu_only)"
fi
export PYTHONPATH=$build${PYTHONPATH:+:$PYTHONPATH} OMP_NUM_THREADS=1 POINTOPS_EMULATION=1
# Every allocation is filled with 0x4b, so an output or scratch element that no kernel wrote shows.
export ASAN_OPTIONS=detect_leaks=0:malloc_fill_byte=75:max_malloc_fill_size=1073741824:malloc_context_size=0
# --capture=sys lets a sanitiser's report through.
LD_PRELOAD="$("$compiler" -print-file-name=libasan.so) $("$compiler" -print-file-name=libstdc++.so)" \
  python -m pytest --capture=sys "$@"
