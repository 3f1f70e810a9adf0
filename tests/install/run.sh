#!/usr/bin/env bash
# Installs Tilewright as its users do, outside the checkout, and runs what was installed.
#
#   PYTHON=python3 tests/install/run.sh [wheel] [git] [cmake]      all three by default
#
# Each way is a full build. `git` installs the last commit; the others, the working tree.
set -euo pipefail

checkout=$(cd "$(dirname "$0")/../.." && pwd)
# An absolute path: PYTHON may be relative, and this script changes folder.
python=$("${PYTHON:-python3}" -c 'import sys; print(sys.executable)')
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"
unset PYTHONPATH

fail() {
  echo "install test: $*" >&2
  exit 1
}

# expect_missing_extra EXTRA COMMAND...: the command fails, and says what to install.
expect_missing_extra() {
  local extra=$1 message
  shift
  if message=$("$@" 2>&1); then fail "'$*' should need the extra $extra"; fi
  grep -qF "pip install 'tilewright[$extra]'" <<<"$message" ||
    fail "'$*' should name the extra $extra, but said: $message"
}

# expect_emulation LIBRARY COMMAND...: with the library preloaded, the command's one dgemm is emulated.
expect_emulation() {
  local counts
  counts=$(LD_PRELOAD=$1 TILEWRIGHT_BLAS_MODULI=auto TILEWRIGHT_BLAS_COUNTS=1 "${@:2}" 2>&1) || true
  grep -qF "dgemm: 1 emulated" <<<"$counts" || fail "$1 should emulate, but said: $counts"
}

# check_package VENV: what was installed there works, with no extra.
check_package() {
  local bin=$1/bin
  "$bin/python" -c 'import importlib.util, sys; sys.exit(bool(importlib.util.find_spec("torch")))' ||
    fail "torch was installed without being asked for"
  "$bin/python" "$checkout/examples/attention.py"
  "$bin/tilewright" info --json |
    "$bin/python" -c 'import json, sys; print("isa:", json.load(sys.stdin)["isa"])'
  expect_emulation "$("$bin/tilewright" info | sed -n 's/^Drop-in BLAS *//p')" \
    "$bin/python" -c 'import numpy as np; np.ones((4, 3)) @ np.ones((3, 2))'
  "$bin/tilewright" linpack --size 100 | grep PASSED
  expect_missing_extra torch "$bin/python" -c 'import tilewright.nn'
  printf 'user,item,time\n1,1,1\n' >log.csv
  expect_missing_extra recommender "$bin/tilewright" hstu train log.csv -o model
}

install_wheel() {
  "$python" -m venv wheel-venv
  wheel-venv/bin/pip wheel --quiet --no-deps --wheel-dir wheels "$checkout"
  wheel-venv/bin/pip install --quiet wheels/tilewright-*.whl
  check_package wheel-venv
}

install_git() {
  "$python" -m venv git-venv
  local url
  url=$("$python" -c 'import pathlib, sys; print(pathlib.Path(sys.argv[1]).as_uri())' "$checkout")
  # With a cache, an earlier wheel of the same commit could stand in for the build.
  git-venv/bin/pip install --quiet --no-cache-dir "git+$url"
  check_package git-venv
}

install_cmake() {
  cmake -S "$checkout" -B library --log-level=WARNING
  cmake --build library --parallel "$(getconf _NPROCESSORS_ONLN)" >/dev/null
  cmake --install library --component library --prefix "$work/staged" >/dev/null
  cmake --install library --component programs --prefix "$work/staged" >/dev/null
  # The package must need neither its build tree nor the place that it was installed to.
  rm -r library
  mv staged prefix
  prefix/bin/tilewright-linpack --size 100 | grep PASSED
  prefix/bin/tilewright-bench --quick
  cmake -S "$checkout/examples/cpp" -B example -DCMAKE_PREFIX_PATH="$work/prefix" --log-level=WARNING
  cmake --build example >/dev/null
  example/attention | tee printed
  # SiLU(1) / 4 for each visible token, in sequences of 3 and 2.
  printf 'token %s\n' '0: 0.183' '1: 0.366' '2: 0.548' '3: 0.183' '4: 0.366' | diff - printed ||
    fail "the C++ example printed wrong values"
  local blas=("$work"/prefix/lib*/libtilewright_blas.so)
  expect_emulation "${blas[0]}" "$python" -c 'from ctypes import *
x, y = (c_double * 1)(1), (c_double * 1)()
CDLL(None).cblas_dgemm(101, 111, 111, 1, 1, 1, c_double(1), x, 1, x, 1, c_double(0), y, 1)'
}

(($#)) || set -- wheel git cmake
for way; do
  declare -F "install_$way" >/dev/null || fail "'$way' is not one of wheel, git and cmake"
done
for way; do
  echo "== $way"
  "install_$way"
done
echo "Installed and ran: $*"
