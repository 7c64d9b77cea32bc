#!/usr/bin/env bash
# Compiles every CUDA kernel with nvcc, which needs no GPU. Fails on any warning, and if any kernel spills
# registers or keeps an array in local memory.
#
# Usage: scripts/compile_cuda.sh
# Needs nvcc (or CUDACXX), and a `python` with pybind11, cmake and ninja.
# TORCH_CUDA_ARCH_LIST names other architectures. BUILD_DIR keeps the build elsewhere than in build/nvcc.
set -euo pipefail
cd "$(dirname "$0")/.."
build=${BUILD_DIR:-build/nvcc}

export POINTOPS_CUDA=ON TORCH_CUDA_ARCH_LIST=${TORCH_CUDA_ARCH_LIST:-7.5 9.0}
strict="--Werror=all-warnings -Xptxas=--warn-on-spills,--warn-on-local-memory-usage,--warning-as-error"
cmake -S . -B "$build" -G Ninja -DCMAKE_BUILD_TYPE=Release -DCMAKE_CUDA_FLAGS="$strict" \
  -DPython_EXECUTABLE="$(command -v python)" -Dpybind11_DIR="$(python -m pybind11 --cmakedir)"
cmake --build "$build" --target cuda_kernels -- -k 0
