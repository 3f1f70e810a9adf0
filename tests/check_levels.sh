#!/bin/sh
# Usage: check_levels.sh NM LEVEL OBJECT...
# Fails if a level's objects could run their instructions on a CPU that lacks them: through a weak
# function outside the level's namespace, which the linker may prefer to the baseline's copy, or
# through a static constructor.
set -eu
nm=$1
level=$2
shift 2
symbols=$("$nm" --demangle --defined-only "$@")
echo "$symbols" | grep -q ' T .*tilewright::table<' || { echo "$level exports no table"; exit 1; }
! echo "$symbols" | grep -E ' W |_GLOBAL__sub_I' | grep -v "::$level::"
