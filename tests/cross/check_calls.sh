#!/bin/sh
# Usage: check_calls.sh NM OBJECT...
# Fails if a level's objects call anything but the project, copies, fills and a bit scan: a call into libm, or
# into the compiler's own arithmetic, means that a stage works lane by lane.
set -eu
nm=$1
shift
called=$("$nm" --demangle --undefined-only "$@")
! echo "$called" | grep ' U ' |
  grep -vE ' U (mem(cpy|set|move)|__ctzdi2|__stack_chk_.*|_GLOBAL_OFFSET_TABLE_|.*tilewright::.*)$'
