#!/usr/bin/env bash
# The slow checks: pointops builds, installs and runs the ways that its users will try.
#
# Usage: scripts/check_packaging.sh [STEP...]     (all steps by default, in this order)
#   sdist, wheel, git   install that with the models extra in a fresh venv, and run the demo
#   contents            the sdist and the wheel hold what they should, and nothing else
#   startup             a command without the extra says how to get it; print import and --help times
#   oldest, newest      the op tests, on one GCC wheel, under the oldest torch declared and the newest
#   clang               the op tests on a wheel built by Clang
#   nehalem             the kernel tests on an emulated x86 processor without AVX
#   neon                the kernel tests on emulated 64-bit Arm, with an Arm Python and torch
#
# Needs x86-64 Linux with g++, git and python3; clang++ for `clang`; qemu-user for the last two; and for
# `neon`, Debian or Ubuntu with g++-aarch64-linux-gnu. Builds leave CUDA out unless POINTOPS_CUDA=ON.
#   TORCH  the requirement for steps that any torch will do for, such as a CPU build. Default: torch
#   WORK   a folder outside the checkout that keeps builds and venvs for later runs; delete its dist/ after
#          changing the source. Default: a temporary one
set -euo pipefail
shopt -s inherit_errexit
repo=$(realpath "$(dirname "$0")/..")
all_steps=(sdist wheel git contents startup oldest newest clang nehalem neon)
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
  pip_install "$venv" "$1" numpy pytest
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
  run_tests '*' "$venv/bin/python" -- tests/ops tests/compat
}

# demo PIP_ARGUMENT...
demo() {
  rm -rf fresh
  pip_install fresh "$torch" "$@"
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

step_oldest() { op_tests "$oldest_torch"; }

step_newest() { op_tests torch; }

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

step_neon() {
  need qemu-aarch64 aarch64-linux-gnu-g++ apt-get
  sdist >/dev/null
  [[ -x arm/python ]] || arm_python
  PATH=$work/tools/bin:$PATH cmake -S dist/source -B dist/arm -G Ninja --log-level=WARNING \
    -DCMAKE_BUILD_TYPE=Release -DCMAKE_SYSTEM_NAME=Linux -DCMAKE_SYSTEM_PROCESSOR=aarch64 \
    -DCMAKE_CXX_COMPILER=aarch64-linux-gnu-g++ -DCMAKE_CXX_FLAGS="-idirafter $work/arm/root/usr/include" \
    -DPython_EXECUTABLE="$work/arm/python" \
    -DPython_INCLUDE_DIR="$(echo "$work"/arm/root/usr/include/python3*)" \
    -Dpybind11_DIR="$(tools/bin/python -m pybind11 --cmakedir)" \
    -DSKBUILD_PROJECT_VERSION="$(sed -n 's/^Version: //p' dist/source/PKG-INFO)"
  tools/bin/cmake --build dist/arm
  tools/bin/cmake --install dist/arm --prefix "$work/dist/arm/site"
  cp -r dist/source/pointops dist/arm/site
  run_tests baseline "$work/arm/python" -- "${kernel_tests[@]}"
}

for step in "${steps[@]}"; do
  echo "== $step"
  "step_$step"
done
echo "Passed: ${steps[*]}"
