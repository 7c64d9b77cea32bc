#!/usr/bin/env bash
# Runs the op tests against CPU kernels built with the address and undefined-behaviour sanitisers.
#
# Usage: scripts/sanitize_cpu.sh [PYTEST ARGUMENTS]
# Needs Linux, GCC, and a `python` with torch, pytest, pybind11, cmake and ninja.
# BUILD_DIR keeps the build elsewhere than in build/sanitize.
set -euo pipefail
cd "$(dirname "$0")/.."
build=$(realpath -m "${BUILD_DIR:-build/sanitize}")
compiler=${CXX:-g++}
# Kernels that this processor cannot run would take minutes to build, and show nothing.
if grep -qw avx512f /proc/cpuinfo; then avx512=ON; else avx512=OFF; fi

POINTOPS_CUDA=OFF cmake -S . -B "$build" -G Ninja --log-level=WARNING -DCMAKE_CXX_COMPILER="$compiler" \
  -DPOINTOPS_SANITIZE=ON -DPOINTOPS_AVX512="$avx512" \
  -DCMAKE_BUILD_TYPE=None -DCMAKE_LIBRARY_OUTPUT_DIRECTORY="$build/pointops" \
  -DSKBUILD_PROJECT_VERSION="$(sed -n 's/^version = "\(.*\)"/\1/p' pyproject.toml)" \
  -DPython_EXECUTABLE="$(command -v python)" -Dpybind11_DIR="$(python -m pybind11 --cmakedir)"
cmake --build "$build"

if (($# == 0)); then
  set -- -q tests/ops -m "not (compile or concurrent or reference)"
fi
export PYTHONPATH=$build${PYTHONPATH:+:$PYTHONPATH} OMP_WAIT_POLICY=passive
export ASAN_OPTIONS=detect_leaks=0:malloc_context_size=0
LD_PRELOAD="$("$compiler" -print-file-name=libasan.so) $("$compiler" -print-file-name=libstdc++.so)" \
  python -m pytest --capture=sys "$@"
