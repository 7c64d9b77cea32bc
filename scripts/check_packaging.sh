#!/usr/bin/env bash
# The slow checks: pointops builds, installs and runs the ways that its users will try.
#
# Usage: scripts/check_packaging.sh [STEP...]     (all steps by default, in this order)
#   sdist, wheel, git   install that with the models extra in a fresh venv, load the built-in encoder and run the demo
#   contents            the sdist and the wheel hold what they should, and nothing else
#   startup             a command without the extra says how to get it; print import and --help times
#   neighbours          installing beside other packages overwrites none of their files, and breaks none
#   oldest, newest      the op tests, on one GCC wheel, under the oldest torch declared and the newest released
#   clang               the op tests on a wheel built by Clang
#   nehalem             the kernel tests on an emulated x86 processor without AVX
#   neon                the kernel tests on emulated 64-bit Arm, with an Arm Python and torch
#   cuda                with a GPU's stand-in and no toolkit, pip builds every architecture; then auditwheel
#   windows             under Wine: the demo, the quicker op tests, the cache, and stopped and resumed runs
#   macos               the module compiles and links for macOS on Arm
#   workflow            actionlint and cibuildwheel accept their configuration
#
# Needs x86-64 Linux with g++, git and python3; clang++ for `clang`; qemu-user for `nehalem` and `neon`, and for
# `neon` Debian or Ubuntu with g++-aarch64-linux-gnu; micromamba for the last three, and wine for `windows`.
# Other builds than that of `cuda` leave CUDA out unless POINTOPS_CUDA=ON.
#   TORCH  the requirement for steps that any torch will do for, such as a CPU build. Default: torch
#   WORK   a folder outside the checkout that keeps builds and venvs for later runs; delete its dist/ after
#          changing the source. Default: a temporary one
set -euo pipefail
shopt -s inherit_errexit
repo=$(realpath "$(dirname "$0")/..")
all_steps=(sdist wheel git contents startup neighbours oldest newest clang nehalem neon)
all_steps+=(cuda windows macos workflow)
steps=("${@:-${all_steps[@]}}")
torch=${TORCH:-torch}
oldest_torch="torch==$(sed -n 's/^dependencies.*"torch>=\([0-9.]*\)".*/\1/p' "$repo/pyproject.toml")"
kernel_tests=(tests/ops -m "not (large or compile or concurrent or reference)")
export POINTOPS_CUDA=${POINTOPS_CUDA:-OFF} PIP_DISABLE_PIP_VERSION_CHECK=1
unset PYTHONPATH PYTHONDONTWRITEBYTECODE POINTOPS_ISA

fail() {
  echo "check_packaging: $*" >&2
  exit 1
}

for step in "${steps[@]}"; do
  [[ " ${all_steps[*]} " == *" $step "* ]] || fail "there is no step '$step'; choose from ${all_steps[*]}"
done
work=$(realpath -m "${WORK:-$(mktemp -d)}")
[[ $work/ != "$repo"/* ]] || fail "WORK must be outside the checkout, got $work"
[[ -n ${WORK:-} ]] || trap 'rm -rf "$work"' EXIT
mkdir -p "$work"
cd "$work"

need() {
  for program; do command -v "$program" >/dev/null || fail "$step needs $program on the PATH"; done
}

# pip_install VENV ARGUMENT...: makes the venv if it is not there.
pip_install() {
  [[ -d $1 ]] || python3 -m venv "$1"
  "$1/bin/pip" install --quiet --no-compile "${@:2}" >&2
}

# The next two print a path, and build it the first time.
sdist() {
  if [[ ! -d dist/sdist ]]; then
    pip_install tools build cmake ninja pybind11
    tools/bin/python -m build --sdist --outdir dist/sdist "$repo" >&2
    mkdir dist/source
    tar -xf dist/sdist/*.tar.gz -C dist/source --strip-components 1
  fi
  echo "$work"/dist/sdist/*.tar.gz
}

wheel() {
  local compiler=${1:-g++} archive
  archive=$(sdist)
  compgen -G "dist/$compiler/*.whl" >/dev/null ||
    CXX=$compiler tools/bin/pip wheel --quiet --no-deps --wheel-dir "dist/$compiler" "$archive" >&2
  echo "$work/dist/$compiler"/*.whl
}

# with_wheel TORCH [COMPILER]: sets `venv` to one with that torch, that wheel and no extra.
with_wheel() {
  local built
  built=$(wheel "${2:-g++}")
  venv=$work/${1//[^a-z0-9.]/_}
  pip_install "$venv" --upgrade "$1" numpy pytest
  pip_install "$venv" --compile --no-deps --force-reinstall "$built"
}

# run_tests ISA_PATTERN PYTHON_COMMAND... -- PYTEST_ARGUMENT...: the sdist's tests, away from its package.
run_tests() {
  local isa=$1 python=()
  while shift && [[ $1 != -- ]]; do python+=("$1"); done
  rm -rf suite
  mkdir suite
  cp -r dist/source/{tests,bench,pyproject.toml} suite
  cd suite
  "${python[@]}" -c '
import fnmatch, platform, sys, pointops, pytest, torch
print(platform.machine(), "torch", torch.__version__, pointops.build_info(), pointops.__file__)
assert fnmatch.fnmatch(pointops.build_info()["isa"], sys.argv[1]), "the wrong instruction set"
sys.exit(pytest.main(["-q", "--tb=short", *sys.argv[2:]]))' "$isa" "${@:2}"
  cd "$work"
}

op_tests() {
  with_wheel "$@"
  run_tests '*' "$venv/bin/python" -- tests/ops tests/compat tests/test_platform.py
}

# demo PIP_ARGUMENT...
demo() {
  rm -rf fresh
  pip_install fresh "$torch" "$@"
  (cd fresh && bin/python -c 'import pointops.models; pointops.models.load("builtin")')
  (cd fresh && bin/pointops demo --out demo)
  rm -rf fresh
}

step_sdist() {
  local archive
  archive=$(sdist)
  mkdir -p pip dist/g++
  CXX=g++ TMPDIR=$work/pip demo --no-clean "${archive}[models]"
  # The wheel that pip made on the way serves the other steps.
  find pip -name 'pointops-*.whl' -exec cp {} dist/g++ \;
  rm -rf pip
}

step_wheel() {
  local built
  built=$(wheel)
  demo "${built}[models]"
}

# Older pips refuse a file URL without a host.
step_git() { demo "pointops[models] @ git+file://localhost$repo"; }

step_contents() {
  local built
  built=$(wheel)
  git -C "$repo" ls-files --cached --others --exclude-standard | sort >expected
  (cd dist/source && find . -type f ! -name PKG-INFO -printf '%P\n' | sort) | diff expected - ||
    fail "the sdist (>) differs from the checkout (<)"
  python3 -m zipfile -l "$built" | awk 'NR > 1 && !/dist-info\/|\/ / {print $1}' | sort >shipped
  grep -qx pointops/py.typed shipped || fail "the wheel has no py.typed"
  { sed -n 's,^python/_,_,p; s,^\(pointops\|python\)/,pointops/,p' expected && echo pointops/_C.so; } | sort |
    diff - <(sed 's/_C\..*\.so$/_C.so/' shipped | sort) || fail "the wheel (>) differs from the sources (<)"
  du -h "$(sdist)" "$built"
}

step_startup() {
  with_wheel "$torch"
  if "$venv/bin/pointops" demo 2>message; then fail "the demo ran without the models extra"; fi
  grep -F "[models]" message || fail "a command without the extra said: $(cat message)"
  "$venv/bin/python" - "$venv/bin/pointops" <<'EOF'
import subprocess, sys, timeit

timed = "import time, torch; t = time.perf_counter(); import pointops; print(time.perf_counter() - t)"
added = min(float(subprocess.check_output([sys.executable, "-c", timed])) for _ in range(5))
usage = min(timeit.repeat(lambda: subprocess.check_output([sys.argv[1], "--help"]), number=1, repeat=5))
print(f"import pointops adds {added * 1e3:.0f} ms to import torch (the aim is under 100)")
print(f"pointops --help takes {usage * 1e3:.0f} ms (the aim is under 500)")
EOF
}

# These neighbours ship files that other packages on PyPI ship too.
step_neighbours() {
  local built
  built=$(wheel)
  rm -rf fresh
  pip_install fresh "$torch" 'pytorch-lightning==2.2.*' torch-geometric 'setuptools<81'
  fresh/bin/pip freeze >before
  pip_install fresh "${built}[models]"
  fresh/bin/python "$repo/scripts/shared_files.py"
  fresh/bin/pip check
  if fresh/bin/pip freeze | grep -vxFf - before; then fail "installing replaced the packages above"; fi
  fresh/bin/python -c 'import pointops.training, pytorch_lightning, torch_geometric'
  rm -rf fresh
}

step_oldest() { op_tests "$oldest_torch"; }

# By its number, so that a constraint or an old Python fails the step, and never settles for an older torch.
step_newest() {
  local newest
  pip_install tools pip
  newest=$(tools/bin/pip index versions --ignore-requires-python torch | sed -n '1s/^torch (\(.*\))$/\1/p')
  op_tests "torch==$newest"
}

step_clang() {
  need clang++
  op_tests "$torch" clang++
}

step_nehalem() {
  need qemu-x86_64
  local emulator=(qemu-x86_64 -cpu Nehalem)
  # A pass means something only if this emulator refuses AVX.
  g++ -x c++ -o avx - <<<'int main() { asm("vzeroupper"); }'
  if (ulimit -c 0 && "${emulator[@]}" ./avx || exit) 2>/dev/null; then
    fail "this qemu runs AVX on a Nehalem"
  fi
  with_wheel "$torch"
  OPENBLAS_CORETYPE=Nehalem run_tests baseline "${emulator[@]}" "$venv/bin/python" -- "${kernel_tests[@]}"
}

# Unpacks the distribution's Arm Python, and Arm wheels for it, into arm/. Nothing is installed on the host.
arm_python() {
  local root=$work/arm/root version
  rm -rf arm
  mkdir -p arm/{lists,archives}/partial
  local apt=(apt-get -qq -o APT::Architecture=arm64 -o APT::Architectures=arm64 -o Debug::NoLocking=1
    -o Dir::State::Lists="$work/arm/lists" -o Dir::State::status=/dev/null -o Dir::Cache="$work/arm")
  "${apt[@]}" update
  "${apt[@]}" install --yes --download-only --no-install-recommends python3 libpython3-dev libstdc++6
  for package in arm/archives/*.deb; do dpkg-deb --extract "$package" "$root"; done
  version=$(readlink "$root/usr/bin/python3" | tr -d a-z)
  local wheels=(--compile --target arm/site --python-version "$version" --only-binary :all:
    --platform manylinux_2_28_aarch64 --platform manylinux2014_aarch64)
  # pip would pick torch's dependencies for the host, CUDA's among them.
  pip_install tools "${wheels[@]}" --no-deps "$oldest_torch"
  pip_install tools "${wheels[@]}" numpy pytest filelock fsspec jinja2 networkx sympy typing-extensions
  cat >arm/python <<EOF
#!/bin/sh
export PYTHONPATH="$work/dist/arm/site:$work/arm/site"
exec qemu-aarch64 -cpu neoverse-n1 -L "$root" "$root/usr/bin/python3" "\$@"
EOF
  chmod +x arm/python
}

# cross_build NAME SYSTEM CMAKE_ARGUMENT...: builds the sdist's module in dist/NAME.
cross_build() {
  PATH=$work/tools/bin:$PATH POINTOPS_CUDA=OFF cmake -S dist/source -B "dist/$1" -G Ninja --log-level=WARNING \
    -DCMAKE_BUILD_TYPE=Release -DCMAKE_SYSTEM_NAME="$2" -Dpybind11_DIR="$(tools/bin/python -m pybind11 --cmakedir)" \
    -DSKBUILD_PROJECT_VERSION="$(sed -n 's/^Version: //p' dist/source/PKG-INFO)" "${@:3}"
  tools/bin/cmake --build "dist/$1"
}

step_neon() {
  need qemu-aarch64 aarch64-linux-gnu-g++ apt-get
  sdist >/dev/null
  [[ -x arm/python ]] || arm_python
  cross_build arm Linux -DCMAKE_SYSTEM_PROCESSOR=aarch64 -DCMAKE_CXX_COMPILER=aarch64-linux-gnu-g++ \
    -DCMAKE_CXX_FLAGS="-idirafter $work/arm/root/usr/include" -DPython_EXECUTABLE="$work/arm/python" \
    -DPython_INCLUDE_DIR="$(echo "$work"/arm/root/usr/include/python3*)"
  tools/bin/cmake --install dist/arm --prefix "$work/dist/arm/site"
  cp -r dist/source/pointops dist/arm/site
  run_tests baseline "$work/arm/python" -- "${kernel_tests[@]}"
}

step_cuda() {
  local archive architectures
  archive=$(sdist)
  architectures=$(sed -n 's/^TORCH_CUDA_ARCH_LIST = "\(.*\)"/\1/p' "$repo/pyproject.toml")
  # An nvcc that fails hides the machine's.
  mkdir -p gpu
  printf '#!/bin/sh\necho 8.6\n' >gpu/nvidia-smi
  ln -sf /bin/false gpu/nvcc
  chmod +x gpu/nvidia-smi
  compgen -G 'dist/cuda/*.whl' >/dev/null ||
    env -u POINTOPS_CUDA -u CUDACXX -u LIBRARY_PATH -u CPATH PATH="$work/gpu:$PATH" CUDA_HOME="$work/gpu" \
      TORCH_CUDA_ARCH_LIST="$architectures" \
      tools/bin/pip wheel --verbose --no-deps --wheel-dir dist/cuda "$archive" >cuda.log 2>&1 ||
    fail "the build failed: $(tail -n 40 cuda.log)"
  grep 'Building pointops with .*/nvidia/.*/nvcc' cuda.log || fail "the build did not take PyPI's nvcc"
  if grep 'Skipping GPU' cuda.log; then fail "the wheel lacks an architecture"; fi
  pip_install tools auditwheel patchelf
  rm -rf dist/repaired
  PATH=$work/tools/bin:$PATH auditwheel repair --wheel-dir dist/repaired dist/cuda/*.whl
  python3 -m zipfile -l dist/repaired/*.whl >listing
  if grep -F .libs/ listing; then fail "the module links a library that not every Linux has"; fi
  pip_install tools --no-deps --target dist/repaired/site dist/repaired/*.whl
  (cd dist/repaired/site/pointops && ../../../../tools/bin/python -c 'import _C; assert _C.cuda')
  du -h dist/repaired/*.whl
}

# conda_forge FOLDER PLATFORM PACKAGE: unpacks it, unless the folder is there.
conda_forge() {
  need micromamba
  [[ -d $1 ]] || CONDA_OVERRIDE_WIN=10 CONDA_OVERRIDE_OSX=14 \
    micromamba create --quiet --yes --prefix "$work/$1" --platform "$2" --channel conda-forge "$3"
}

# zig_build NAME SYSTEM TARGET MODULE_SUFFIX CMAKE_ARGUMENT...: with the Zig that pip takes on Windows.
zig_build() {
  sdist >/dev/null
  pip_install tools "$(grep -o 'ziglang==[^;]*' "$repo/pyproject.toml")"
  ZIG_GLOBAL_CACHE_DIR=$work/zig cross_build "$1" "$2" -DPOINTOPS_ZIG_TARGET="$3" \
    -DPython_EXECUTABLE="$work/tools/bin/python" -DPYBIND11_USE_CROSSCOMPILING=ON \
    -DPYTHON_MODULE_EXTENSION="$4" -DPYTHON_MODULE_DEBUG_POSTFIX= -DPYTHON_IS_DEBUG=OFF "${@:5}"
}

# Wine 8's C runtime is incomplete, and its C++ runtime crashes on torch's exceptions, so Python's copies serve.
# It cannot answer what Intel's OpenMP asks about cores. Python needs pipes as streams.
under_wine() {
  WINEDLLOVERRIDES='ucrtbase,vcruntime140,vcruntime140_1,msvcp140=n,b;mscoree,mshtml=' \
    WINEPREFIX=$work/wine WINEDEBUG=-all KMP_AFFINITY=disabled wine "$@" </dev/null 2>&1 | cat
}

# Zig for Windows needs a file lock that Wine 8 lacks. So Zig for Linux compiles the module, and pip does the rest.
step_windows() {
  need wine
  conda_forge win-64 win-64 python=3.12
  rm -f win-64/DLLs/_wmi.pyd  # it crashes Wine 8, and Python does without
  zig_build windows Windows x86_64-windows-gnu .pyd \
    -DPython_INCLUDE_DIR="$work/win-64/include" -DPython_LIBRARY="$work/win-64/libs/python312.lib"
  [[ -d wine ]] || under_wine winecfg -v win10
  # Packages written in Rust take random bytes from a library that Wine 8 lacks.
  echo 'EXPORTS ProcessPrng=advapi32.SystemFunction036' >random.def
  ld -m i386pep --shared --entry 0 random.def -o wine/drive_c/windows/system32/bcryptprimitives.dll
  [[ -d windows ]] || under_wine win-64/python.exe -m venv windows
  echo 'import _winapi; vars(_winapi).pop("CopyFile2", None)' >windows/Lib/site-packages/wine.pth  # also lacking
  local python=(under_wine "$work/windows/Scripts/python.exe")
  "${python[@]}" -m pip install --quiet --no-compile scikit-build-core pytest
  "${python[@]}" -m pip install --quiet --no-compile --no-build-isolation -C wheel.cmake=false './dist/source[models]'
  tools/bin/cmake --install dist/windows --prefix windows/Lib/site-packages
  rm -rf demo
  under_wine windows/Scripts/pointops.exe demo --out demo
  run_tests '*' "${python[@]}" -- tests/ops tests/test_platform.py \
    tests/data/test_{cache,writing}.py tests/training/test_resuming.py -m "not (large or compile)"
}

step_macos() {
  conda_forge osx-arm64 osx-arm64 python=3.12
  # Zig's linker makes no bundles, and a shared library serves as well.
  zig_build macos Darwin aarch64-macos .so -DPython_INCLUDE_DIR="$work/osx-arm64/include/python3.12" \
    -DCMAKE_MODULE_LINKER_FLAGS=-shared
  [[ $(od -An -N8 -tx1 dist/macos/_C.so) == ' cf fa ed fe 0c 00 00 01' ]] || fail "it is no Mach-O file for Arm"
}

step_workflow() {
  conda_forge actionlint linux-64 actionlint
  actionlint/bin/actionlint "$repo"/.github/workflows/*.yml
  pip_install tools cibuildwheel
  for platform in linux macos windows; do
    tools/bin/cibuildwheel --platform "$platform" --print-build-identifiers "$repo" | xargs
  done
}

for step in "${steps[@]}"; do
  echo "== $step"
  "step_$step"
done
echo "Passed: ${steps[*]}"
