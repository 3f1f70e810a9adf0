#!/bin/sh
# Usage: run_test.sh BENCHMARKS CASES
# The whole of gpu-check on the emulator, or of ascend-check on the model: its report has no figure,
# and a failure fails it.
set -eu
run=$(dirname "$0")/run.sh
report=$(mktemp)
trap 'rm -f "$report"' EXIT
fail() { echo "$1" >&2; exit 1; }

"$run" "$report" "$1" "$2"
grep -qE "^\| $(basename "$2") \| [1-9][0-9]* \| [0-9]+ \| right \|" "$report" || fail "no cases ran"
grep -q '^| float16, 9 × 37 | tilewright |  |  |  |  |$' "$report" || fail "no race ran"
grep -q '| not timed |$' "$report" || fail "no mark is listed"
if grep -E '\| (met|MISSED) \|$' "$report"; then fail "a speed is claimed"; fi

if GTEST_FILTER='Report.*' "$run" "$report" "$1" false; then fail "a failure went unnoticed"; fi
grep -q '^| false | 0 | 0 | FAILED |$' "$report" || fail "a failure is not in the report"
