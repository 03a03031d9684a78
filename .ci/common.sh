# Shared by the steps in this folder, which source it.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

root=$PWD
cache=${ASCEND_CI_CACHE:-$root/.ci-cache}
python=${ASCEND_CI_PYTHON:-$root/.venv/bin/python}
mkdir -p "$cache"
# Where Python may not cache bytecode, each start would spend seconds compiling its imports.
unset PYTHONDONTWRITEBYTECODE
export PYTHONPYCACHEPREFIX=$cache/bytecode
# Collections of exported models, which are no part of the repository.
collections=${ASCEND_CI_MODELS:-$root/../shared}

fail() {
  echo "error: $*" >&2
  exit 1
}

# Ends the step, and says so, unless the collection is there.
need_collection() {
  [[ -d $collections/$1 ]] && return
  echo "$(basename "$0"): there is no folder $collections/$1" | tee -a "$cache/left-out"
  exit 0
}

uv() { "$python" -m uv "$@"; }

# conda_prefix FOLDER SPEC: one package from conda-forge, and what it needs.
conda_prefix() {
  [[ -e $1/.complete ]] && return
  rm -rf "$1"
  micromamba create --yes --quiet --prefix "$1" --channel conda-forge "$2"
  touch "$1/.complete"
}

# Prints the wheel that .ci/wheel built.
built_wheel() {
  local wheels=("$cache"/dist/*.whl)
  [[ -f ${wheels[0]} ]] || fail "there is no wheel: run .ci/wheel first"
  echo "${wheels[0]}"
}

# new_environment FOLDER PYTHON REQUIREMENT...
new_environment() {
  uv venv --quiet --clear --python "$2" "$1"
  uv pip install --quiet --python "$1/bin/python" "${@:3}"
}

# build_native NAME TARGET CMAKE_OPTION...: builds in $cache/NAME, at -O1 to keep it quick.
build_native() {
  cmake -S "$root" -B "$cache/$1" -G Ninja --log-level=WARNING -DASCEND_NATIVE_TESTS=ON -DCMAKE_CXX_FLAGS=-O1 "${@:3}"
  cmake --build "$cache/$1" --parallel "$(nproc)" --target "$2"
}

# One build serves the sanitized tests and the fuzzer.
build_with_address_sanitizer() {
  build_native address "$1" -DCMAKE_CXX_COMPILER=clang++ -DASCEND_SANITIZE=address,undefined,fuzzer-no-link
}

# The sanitizers of clang 14 crash at start-up on kernels that randomise addresses widely.
with_fixed_addresses() {
  if setarch -R true 2>/dev/null; then setarch -R "$@"; else "$@"; fi
}

# on_each_path COMMAND...: runs it on the portable kernels, and on the vector ones without and with streaming stores.
on_each_path() {
  ASCEND_ONNX_ISA=portable "$@"
  if grep -qw avx2 /proc/cpuinfo; then
    ASCEND_ONNX_ISA=avx2 "$@"
    ASCEND_ONNX_ISA=avx2 ASCEND_ONNX_STREAM_BYTES=0 "$@"
  fi
}

# test_operators_in BUILD STRIDE: each path takes other cases, one in STRIDE.
test_operators_in() {
  local seed=0 program=$cache/$1/tests/native/test_operators stride=$2
  with_next_seed() { with_fixed_addresses "$program" $((seed++)) "$stride"; }
  on_each_path with_next_seed
}

# Installs onnxruntime's C library, and sets ort_include and ort_lib.
need_onnxruntime_c() {
  conda_prefix "$cache/onnxruntime" 'onnxruntime-cpp=*=*cpu'
  ort_include=$(dirname "$(find "$cache/onnxruntime/include" -name onnxruntime_c_api.h -print -quit)")
  ort_lib=$cache/onnxruntime/lib
}
