#!/bin/bash
# Usage: swap-compiler.sh COMMAND... -- COMPILER ARGUMENT...
# A compiler launcher that gives the arguments to COMMAND instead, since CMake has one C++ compiler.
command=()
while [ "$1" != -- ]; do
  command+=("$1")
  shift
done
exec "${command[@]}" "${@:3}"
