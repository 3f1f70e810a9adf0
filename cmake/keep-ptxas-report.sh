#!/bin/sh
# Usage: keep-ptxas-report.sh COMMAND... -o OBJECT
# Runs nvcc, keeps its messages in OBJECT.ptxas, and shows all but ptxas's figures.
set -u
previous=
for argument; do
  [ "$previous" = -o ] && report=$argument.ptxas
  previous=$argument
done
"$@" 2>"$report"
status=$?
grep -vE '^ptxas info|bytes stack frame' "$report" >&2
exit $status
