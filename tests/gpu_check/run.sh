#!/bin/sh
# Usage: run.sh REPORT [BENCHMARKS CASES...]
# Runs each program of cases, then the benchmarks, and writes REPORT. By default the programs are
# those beside this script. The status is 1 if a result is wrong; a missed mark is only reported.
# TILEWRIGHT_CHECK is gpu-check, or ascend-check for the programs of tests/ascend.
set -u
check=${TILEWRIGHT_CHECK:-gpu-check}
[ $# -ge 1 ] || { echo "usage: $0 REPORT [BENCHMARKS CASES...]" >&2; exit 2; }
report=$1
shift
if [ $# -eq 0 ]; then
  here=$(cd "$(dirname "$0")" && pwd)
  export LD_LIBRARY_PATH="$here${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}"
  [ ! -x "$here/tilewright-bbh" ] || export TILEWRIGHT_BBH="$here/tilewright-bbh"
  set -- "$here/cuda_benchmarks" "$here"/cuda_*_tests
fi
benchmarks=$1
shift

# Before the report is touched, so that a machine without a device keeps an earlier one.
if ! probe=$("$benchmarks" --gtest_filter=-* 2>&1); then
  echo "$check needs a device: ${probe#skipped: }" >&2
  exit 2
fi
device=$(echo "$probe" | sed -n 's/^device: //p')
case $device in
  *emulator | *model | *"CPU mode") method="Results are checked at tiny sizes, and nothing is timed." ;;
  Ascend*) method="Times are the best of 10 rounds, each the mean of calls queued back to back." ;;
  *) method="Times are the best of 3 to 30 rounds, each on a cold L2 cache." ;;
esac
cat >"$report" <<END || exit 2
# $check: $device

$(date -u '+%Y-%m-%d %H:%M UTC'). $method

## Cases

| program | passed | skipped | verdict |
|---|---|---|---|
END

log=$(mktemp)
trap 'rm -f "$log" "$log.failures"' EXIT
status=0
run() {
  echo "$(basename "$1")..." >&2
  "$1" >"$log" 2>&1 && return
  status=1
  { echo "$(basename "$1"):"; grep -vE '^\[ +(RUN|OK) +\]' "$log" | tail -n 60; } >>"$log.failures"
  return 1
}

for program; do
  verdict=right
  run "$program" || verdict=FAILED
  passed=$(grep -c '^\[  *OK \]' "$log")
  skipped=$(grep -c '^\[  SKIPPED \].*ms)$' "$log")
  echo "| $(basename "$program") | $passed | $skipped | $verdict |" >>"$report"
done
export TILEWRIGHT_REPORT="$report"
run "$benchmarks"
if [ $status -ne 0 ]; then
  printf '\n## Failures\n\n' >>"$report"
  sed 's/^/    /' "$log.failures" >>"$report"
fi
cat "$report"
exit $status
