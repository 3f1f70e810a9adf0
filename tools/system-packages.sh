#!/bin/sh
# Usage: system-packages.sh build|test|cross|gpu-check
# Installs the Debian packages that are missing when run as root, and otherwise prints the command.
set -eu
missing=
program() { command -v "$1" >/dev/null || missing="$missing $2"; }
header() { echo "#include <$1>" | "${CXX:-c++}" -E -x c++ - >/dev/null 2>&1 || missing="$missing $2"; }
library() { [ -e "$("${CXX:-c++}" -print-file-name="$1")" ] || missing="$missing $2"; }
python() { "${PYTHON:-python3}" -c "$1" 2>/dev/null || missing="$missing $2"; }

program "${CXX:-c++}" g++
program cmake cmake
program ninja ninja-build
header nlohmann/json_fwd.hpp nlohmann-json3-dev
[ "$1" = build ] || header gtest/gtest.h libgtest-dev
if [ "$1" = build ] || [ "$1" = test ]; then
  python 'import ensurepip' python3-venv
  python 'import sysconfig; open(sysconfig.get_path("include") + "/Python.h")' python3-dev
  program mpirun openmpi-bin
  program mpicxx libopenmpi-dev
  header CLI/Version.hpp libcli11-dev
  program pkg-config pkgconf
  header fuse3/fuse_opt.h libfuse3-dev
  header nfsc/libnfs-zdr.h libnfs-dev
  header toml++/toml.h libtomlplusplus-dev
  library liblapack.so libopenblas-dev
  [ "$(uname -m)" != riscv64 ] || program clang++-19 clang-19
fi
if [ "$1" = test ]; then
  program git git
  program ccache ccache
  program qemu-x86_64 qemu-user
  program "$CLANG_FORMAT" "$CLANG_FORMAT"
  program "$CLANG_TIDY" "$CLANG_TIDY libomp${CLANG_TIDY#clang-tidy}-dev"
fi
if [ "$1" = cross ]; then
  program ccache ccache
  program qemu-aarch64 qemu-user
  program aarch64-linux-gnu-g++ g++-aarch64-linux-gnu
  program riscv64-linux-gnu-g++ g++-riscv64-linux-gnu
  program clang++-22 clang-22
  program llvm-mca-22 llvm-22
fi

[ -n "$missing" ] || exit 0
# gpu-check never reaches for a network.
if [ "$1" != gpu-check ] && [ "$(id -u)" = 0 ] && command -v apt-get >/dev/null; then
  apt-get update -qq
  # shellcheck disable=SC2086 # one word per package
  DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends $missing
else
  echo "Some system packages are missing. On Debian or Ubuntu, run:" >&2
  echo "  sudo apt-get update && sudo apt-get install$missing" >&2
  exit 1
fi
